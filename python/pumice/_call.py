"""One call: from Python's arguments to the runtime's inputs, and from its outputs back."""

from typing import Any

from . import _layout, _native, _values, _written
from ._device_tensor import DeviceTensor
from ._entry_point import EntryPoint


class BoundCall:
    def __init__(self, entry_point: EntryPoint, leaves: list[Any], on_device: bool) -> None:
        self._entry_point = entry_point
        self._leaves = leaves
        self._on_device = on_device
        self._as_torch = any(
            leaf._as_torch if isinstance(leaf, DeviceTensor) else _values.is_torch(leaf)
            for leaf in leaves
        )
        # The runtime reads these bytes in place, until the outputs are copied.
        self._alive: list[Any] = []
        for index in entry_point.written:
            names = [port["name"] for port in entry_point.inputs]
            leaves[index] = _written.destination_of(leaves[index], names[index])
            _written.refuse_sharing(names, leaves, index)

    def set_up(self, instance: _native.Instance) -> None:
        instance.select(self._entry_point.name)
        for index, port in enumerate(self._entry_point.inputs):
            _layout.check_layout(port, self._leaves[index])
            try:
                self._set_input(instance, index, port["dtype"])
            except _native.Error:
                raise
            except (TypeError, ValueError, RuntimeError, BufferError) as error:
                kind = type(self._leaves[index]).__name__
                raise TypeError(f"the input {port['name']!r} cannot take this {kind}") from error
        for index, port in enumerate(self._entry_point.outputs):
            if port["dtype"]:
                instance.keep_output(index, self._is_kept(port))

    def _set_input(self, instance: _native.Instance, index: int, dtype: str | None) -> None:
        leaf = self._leaves[index]
        if isinstance(leaf, DeviceTensor):
            instance.set_device_tensor(index, leaf._native)
        elif dtype:
            self._alive.append(_values.encode_tensor(leaf, dtype))
            instance.set_tensor(index, *self._alive[-1])
        else:
            instance.set_scalar(index, leaf.item() if hasattr(leaf, "item") else leaf)

    def _is_kept(self, port: dict[str, Any]) -> bool:
        if port["mutated_input"] < 0:
            return self._on_device
        return isinstance(self._leaves[port["mutated_input"]], DeviceTensor)

    def collect(self, instance: _native.Instance) -> Any:
        """Gives the model's results, and changes the inputs that it changes."""
        results = []
        for index, port in enumerate(self._entry_point.outputs):
            value: Any
            if not port["dtype"]:
                value = instance.output(index)
            elif self._is_kept(port):
                value = DeviceTensor(instance.output_tensor(index), self._as_torch)
            else:
                value = _values.decode_tensor(instance.output(index), self._as_torch)
            if port["mutated_input"] >= 0:
                _written.assign(self._leaves[port["mutated_input"]], value)
            else:
                results.append(value)
        return self._entry_point.results.unflatten(iter(results))
