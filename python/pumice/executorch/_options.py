"""The partitioner's options, with `VulkanPartitioner`'s `compile_options` in Pumice's terms."""

from collections.abc import Mapping
from typing import Any

from .._command import UsageError
from ._settings import Settings

ALWAYS_SO = ("require_dynamic_shapes", "alias_buffer_mutations")
# Each is refused unless it is off.
NO_COUNTERPART = {
    "skip_bool_tensors": "Pumice needs no optional device feature for bools",
    "downcast_64_bit": "int64 is exact on every target; cast float64 in the model",
    "skip_tag_memory_metadata": 'use storage="buffer" or storage="texture"',
    "skip_memory_planning": "memory is always planned; pumice.verify finds a wrong kernel",
    "memory_layout_override": "layouts are chosen for each tensor; pumice.explain shows them",
    "external_constants_max_data_bytes": "weights stay in the .pte file; quantize= shrinks them",
}
# Options of `lower` that only Pumice's own runtime gives any use.
OUT_OF_REACH = {
    "calibration": "name the modules to keep with fp32_modules",
    "metadata": "give constant_methods to to_edge_transform_and_lower",
    "replaceable": "make those weights inputs of the model",
}
STORAGE = {"BUFFER": "buffer", "TEXTURE_2D": "texture", "TEXTURE_3D": "texture"}


def settings_of(compile_options: Mapping[str, Any], options: Mapping[str, Any]) -> Settings:
    for name, remedy in OUT_OF_REACH.items():
        if options.get(name):
            raise UsageError(f"{name} cannot be reached through ExecuTorch; {remedy}")
    settings = Settings(dict(options))

    def imply(key: str, name: str, value: str) -> None:
        if settings.options.setdefault(name, value) != value:
            raise UsageError(f"{key} means {name}={value!r}, not {options[name]!r}; give only one")

    for key, value in compile_options.items():
        if key == "force_fp16":
            imply(key, "precision", "fp16" if value else "fp32")
        elif key == "storage_type_override":
            if not hasattr(value, "name"):
                raise UsageError(f'{key} takes a VkStorageType; or use storage="buffer"')
            imply(key, "storage", STORAGE.get(value.name, "auto"))
        elif key == "texture_limits":
            width, height, depth = map(int, value)
            settings.limits["maxImageDimension2D"] = min(width, height)
            settings.limits["maxImageDimension3D"] = min(width, height, depth)
        elif key == "buffer_limit":
            settings.limits["maxStorageBufferRange"] = int(value)
        elif key == "small_texture_limits":
            # The default target assumes only what every device has.
            if value and "target" in options and "texture_limits" not in compile_options:
                raise UsageError(f"{key} goes with the default target; or give texture_limits")
        elif key in NO_COUNTERPART:
            if value is not False and value is not None:
                raise UsageError(f"leave out {key}: {NO_COUNTERPART[key]}")
        elif key not in ALWAYS_SO:
            raise UsageError(
                f"VulkanPartitioner has no option {key!r}; give Pumice's own options as keywords"
            )
    return settings
