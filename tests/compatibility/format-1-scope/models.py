import torch


class First(torch.nn.Module):
    def forward(self, values):
        return values * 2

    def get_example_inputs(self):
        return (torch.randn(16, 8),)


class Second(First):
    pass


class Third(First):
    pass


def backend(graph, inputs):
    return graph.forward
