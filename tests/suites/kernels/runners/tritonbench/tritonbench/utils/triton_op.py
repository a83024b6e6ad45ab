"""An operator's name says how it goes wrong. At input n the baseline takes 4n ms, and a backend n ms."""

BACKENDS = {"triton_op": lambda size: None}


class BenchmarkOperator:
    def __init__(self, options):
        self.options = options
        self._num_inputs = options.num_inputs
        self.backends = {name: each for name, each in BACKENDS.items() if name not in options.skip.split(",")}
        columns = [f"{name}-{metric}" for name in self.backends for metric in options.metrics.split(",")]
        self.table = [["(M, H)", "torch_op-latency", *columns]]

    def run(self):
        for size in (1, 4)[: 1 if self.options.op == "short" else self._num_inputs]:
            if self.options.op == "partial" and size > 1:
                raise ValueError("no such input")
            cells = [cell for name in self.backends for cell in self._cells(name, size)]
            self.table.append([(size, 8), 4 * size, *cells])

    def _cells(self, backend, size):
        try:
            self.backends[backend](size)
        except Exception as error:
            return [str(error), "", ""]
        faults = {
            "wrong": [size, 4, 0.0],
            "zero": [0.0, 0.0, 1.0],
            "unchecked": [size, 4, ""],
            "raises": ["ptxas fatal; no such target\nat line 3", "", ""],
            "oom": ["CUDA OOM", "", ""],
        }
        return faults.get(self.options.op, [size, 4, 1.0])
