"""Stand-ins for `nvidia-smi`, `amd-smi` and `xpu-smi`, which answer from the JSON file beside them.

Each takes only the arguments that the real tool takes, and prints what it prints. `xpu-smi` follows the
source of its versions 1.3.7 and 2.0.0, and `amd-smi` that of ROCm 6 and 7.
"""

import json
import os
import sys

MIB = 2**20


def set_clock(gpu, name, value):
    """Clocks are kept apart from the rest of the state, a file for each, as only the tools change them."""
    if gpu["clock_access"] == "denied":
        print("The current user does not have permission to change clocks.")
        sys.exit(4)
    if gpu["clock_access"] == "unsupported":
        print("Setting clocks is not supported for this GPU.\nTreating as warning and moving on.")
    elif gpu["clock_access"] != "ignored":
        with open(f"{sys.argv[0]}.{gpu['uuid']}.{name}", "w") as file:  # noqa: PTH123
            file.write(value)
    print("All done.")


def clock(gpu, name, default):
    try:
        with open(f"{sys.argv[0]}.{gpu['uuid']}.{name}") as file:  # noqa: PTH123
            return file.read()
    except FileNotFoundError:
        return default


def nvidia_clocks(gpu):
    deprecated = ["[Requested functionality has been deprecated]"] * 2
    memory, graphics = clock(gpu, "ac", "1593,1410").split(",") if gpu["application_clocks"] else deprecated
    return {
        "persistence_mode": "Enabled" if clock(gpu, "pm", "0") == "1" else "Disabled",
        "clocks.applications.memory": memory,
        "clocks.applications.graphics": graphics,
        "clocks.max.memory": 2619,
        "clocks.max.graphics": 1980,
    }


def nvidia_smi(gpus, arguments):
    if not gpus:
        print("No devices were found")
        sys.exit(6)
    match arguments:
        case ["-i", uuid, "-pm" | "-ac" | "-lgc" | "-rgc" as flag, *value]:
            [gpu] = (gpu for gpu in gpus if uuid == f"GPU-{gpu['uuid']}")
            set_clock(gpu, flag[1:].replace("rgc", "lgc"), "".join(value))
            return
    query, form, _, uuid = arguments
    assert form == "--format=csv,noheader,nounits"
    [values] = (nvidia_clocks(gpu) for gpu in gpus if uuid == f"GPU-{gpu['uuid']}")
    print(", ".join(str(values[field]) for field in query.removeprefix("--query-gpu=").split(",")))


def amd_smi(gpus, arguments):
    def quantity(value, unit):
        return "N/A" if value is None else {"value": value, "unit": unit}

    def answer(index, gpu):
        # A GPU's partitions have its address with their own number as the function.
        partition = int(gpu["address"][-1])
        identity = {"bdf": gpu["address"], "node_id": gpu["node"], "partition_id": partition}
        match arguments:
            case ["list", "-e", "--json"]:
                uuid = "GPU-" + gpu["uuid"].replace("-", "")[:16]
                return {**identity, "hip_uuid": uuid}
            case ["list", "--json"]:
                return identity
            case ["metric", "--perf-level", "--clock", "--gpu", chosen, "--json"]:
                level = clock(gpu, "level", "AUTO")
                return chosen == str(index) and {
                    "clock": {"gfx_0": {"max_clk": quantity(2100, "MHz")}},
                    "perf_level": "AMDSMI_DEV_PERF_LEVEL_" + ("DETERMINISM" if level.isdecimal() else level),
                }
            case ["static", "--asic", "--vram", "--driver", "--json"]:
                return {
                    "asic": {"market_name": gpu["name"]},
                    "vram": {"size": quantity(gpu["memory"] // MIB, "MB")},
                    "driver": {"name": "amdgpu", "version": "6.14.14"},
                }
            case ["metric", "--mem-usage", "--temperature", "--gpu", chosen, "--json"]:
                return chosen == str(index) and {
                    "mem_usage": {"used_vram": quantity(gpu["used_memory"] // MIB, "MB")},
                    "temperature": {
                        "edge": "N/A",
                        "hotspot": "N/A" if partition else quantity(gpu["temperature"], "C"),
                    },
                }
            case ["process", "--gpu", chosen, "--json"]:
                found = [{"pid": pid} for pid in gpu["pids"]] or ["No running processes detected"]
                return chosen == str(index) and {"process_list": [{"process_info": each} for each in found]}
        sys.exit(f"Parameter {arguments} is invalid.")

    match arguments:
        case ["set", "--gpu", chosen, "--perf-determinism" | "--perf-level", value]:
            set_clock(gpus[int(chosen)], "level", value)
            return
    answers = [{"gpu": index, **found} for index, gpu in enumerate(gpus) if (found := answer(index, gpu))]
    print("WARNING: User is missing the following required groups: render")
    bare = arguments[0] in ("list", "process") or (gpus and gpus[0]["tool_version"] == 1)
    print(json.dumps(answers if bare else {"cpu_data": [], "gpu_data": answers}, indent=4))


def level_zero_gpus(gpus):
    """xpu-smi sets the composite hierarchy and the bus order for itself, and inherits the mask."""
    mask = os.environ.get("ZE_AFFINITY_MASK")
    named = {entry.partition(".")[0] for entry in mask.split(",")} if mask else None
    working = sorted((gpu for gpu in gpus if not gpu["needs_firmware"]), key=lambda gpu: gpu["address"])
    return [gpu for at, gpu in enumerate(working) if named is None or str(at) in named]


def xpu_stats(gpu, version):
    used, celsius = gpu["used_memory"] / MIB, gpu["temperature"]
    if version == 2:

        def by_tile(value):
            summary = dict.fromkeys(("avg", "min", "max", "current"), value)
            return {f"tile_{tile}": summary for tile in range(gpu["parts"] or 1)}

        temperature = {"temperature": {"gpu_core_celsius": by_tile(celsius)}} if celsius else {}
        return {"memory": {"used_mib": by_tile(used)}, **temperature}
    values = {"MEMORY_USED": used, "GPU_CORE_TEMPERATURE": celsius}
    metrics = [
        {"metrics_type": f"XPUM_STATS_{name}", "value": v} for name, v in values.items() if v is not None
    ]
    tiles = [{"tile_id": tile, "data_list": metrics} for tile in range(gpu["parts"])]
    return {"device_level": [], "tile_level": tiles} if tiles else {"device_level": metrics}


def xpu_smi(every_gpu, arguments):
    version = every_gpu[0]["tool_version"] if every_gpu else 1
    working = level_zero_gpus(every_gpu)
    # Version 2 takes whatever the kernel has and Level Zero has not for a GPU that waits for new firmware.
    gpus = working + [gpu for gpu in every_gpu if version == 2 and gpu not in working]

    def listed(index):
        gpu = gpus[int(index)]
        state = {"device_state": "normal" if gpu in working else "survivability mode"} if version == 2 else {}
        return {
            "device_id": int(index),
            "device_name": gpu["name"],
            "pci_bdf_address": gpu["address"],
            **state,
        }

    match arguments:
        case ["discovery", "-j"]:
            answer = {"device_list": [listed(index) for index in range(len(gpus))]}
        case [_, "-d", index, *_] if int(index) >= len(working):
            sys.exit("Error: device not found")
        case ["discovery", "-d", index, "-j"]:
            gpu = gpus[int(index)]
            answer = listed(index) | {
                "driver_version": "I915_25.2.29",
                "memory_physical_size_byte": gpu["memory"] if version == 2 else str(gpu["memory"]),
                "number_of_tiles": 1 if version == 2 else gpu["parts"] or 1,
            }
        case ["stats", "-d", index, "-j"]:
            answer = xpu_stats(gpus[int(index)], version)
        case ["config", "-d", index, "-j"]:
            gpu = gpus[int(index)]
            spans = [clock(gpu, f"tile{tile}", "200,1600").split(",") for tile in range(gpu["parts"] or 1)]
            tiles = [
                {"tile_id": f"{index}/{tile}", "min_frequency": int(low), "max_frequency": int(high)}
                for tile, (low, high) in enumerate(spans)
            ]
            answer = {"device_id": int(index), "tile_config_data": tiles}
        case ["config", "-d", index, "-t", tile, "--frequencyrange", span]:
            low, high = map(int, span.split(","))
            if version == 2 and low >= high:
                sys.exit("Invalid frequency range values. Min frequency must be less than max frequency")
            # The kernel is assumed to keep frequencies in steps of 50 MHz.
            set_clock(
                gpus[int(index)], f"tile{tile}", ",".join(str(round(end / 50) * 50) for end in (low, high))
            )
            return
        case ["ps", "-d", index, "-j"]:
            own = sys.argv[0] if version == 2 else "xpu-smi"
            names = {os.getpid(): own} | dict.fromkeys(gpus[int(index)]["pids"], "python")
            processes = [{"process_id": pid, "process_name": name} for pid, name in names.items()]
            answer = {"device_util_by_proc_list": processes}
        case _:
            sys.exit(f"The following arguments were not expected: {arguments}")
    print(json.dumps(answer, indent=4))


if __name__ == "__main__":
    with open(sys.argv[0] + ".json") as file:  # noqa: PTH123 (pathlib would double the start-up time)
        state = json.load(file)
    if state["fault"]:
        print(state["fault"])
        sys.exit(9)
    globals()[sys.argv[0].rpartition("/")[2].replace("-", "_")](state["gpus"], sys.argv[1:])
