"""A generated graph as a module, on its own or inside control flow."""

import torch

DENSE = {"memory_format": torch.contiguous_format}


def alone(results, inputs, weights):
    return results(*inputs, *weights)


def in_a_branch(results, inputs, weights):
    """The graph is the side that is taken, on a condition that no compiler can know."""

    def side(finish):
        return lambda *tensors: tuple(finish(x, **DENSE) for x in results(*tensors))

    never = inputs[0].bool().sum() < 0
    sides = side(torch.zeros_like), side(torch.clone)
    return torch.ops.higher_order.cond(never, *sides, (*inputs, *weights))


def in_a_loop(results, inputs, weights):
    """Each of two turns reverses the inputs, so only the last one's results are right."""

    def reversed_inputs(tensors):
        return [x.flip(list(range(x.dim()))).clone(**DENSE) for x in tensors[: len(inputs)]]

    def turn(count, *tensors):
        found = results(*tensors[: len(inputs)], *tensors[len(tensors) - len(weights) :])
        return count + 1, *reversed_inputs(tensors), *(x.clone(**DENSE) for x in found)

    blanks = [torch.zeros_like(x, **DENSE) for x in results(*inputs, *weights)]
    start = (torch.zeros((), dtype=torch.int64), *reversed_inputs(inputs), *blanks)
    carried = torch.ops.higher_order.while_loop(lambda count, *_: count < 2, turn, start, weights)
    return carried[1 + len(inputs) :]


class GraphModule(torch.nn.Module):
    """`setting` is one of the functions above."""

    def __init__(self, graph, setting):
        super().__init__()
        self.description, self.setting = graph, setting
        for name, weight in graph.weights.items():
            self.register_buffer(name, weight.clone())

    def forward(self, *inputs):
        graph = self.description

        def results(*tensors):
            weights = dict(zip(graph.weights, tensors[len(inputs) :], strict=True))
            values = graph.run(tensors[: len(inputs)], weights)
            return [values[name] for name in graph.outputs]

        return self.setting(results, inputs, tuple(getattr(self, name) for name in graph.weights))
