"""Stub GPUs that compute on the CPU and reproduce the errors and rounding of the real device."""

from contextlib import ExitStack
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mstyle_core.ops.devices import has_fast_bfloat16

CPU = torch.device("cpu")
MATMUL_FUNCTIONS = ("conv2d", "linear", "scaled_dot_product_attention")
CROSS_DEVICE_FUNCTIONS = ("copy_", "__set__", "_has_compatible_shallow_copy_type", "expand_as", "view_as")


def is_on_stub(tensor):
    return getattr(tensor.untyped_storage(), "on_stub", False)


def round_to_tf32(tensor):
    """Return a float32 `tensor` rounded to 10 mantissa bits, with a straight-through gradient."""
    if tensor.dtype != torch.float32:
        return tensor
    detached = tensor.detach()
    return tensor + (((detached.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) - detached)


def call_with_float32_accumulation(function, args, kwargs):
    """Call `function`, accumulating float16 products in float32 as a GPU does. Native float16 is slow on a CPU."""
    if function.__name__ not in MATMUL_FUNCTIONS or args[0].dtype != torch.float16:
        return function(*args, **kwargs)
    return function(*tree_map_only(torch.Tensor, torch.Tensor.float, args), **kwargs).half()


class StubGPU(TorchFunctionMode):
    """Rejects mixed-device operations and NumPy conversion. `upload_count` counts the copies from the CPU."""

    device: torch.device  # its index differs from real devices', so that model cache keys do not collide

    def __init__(self, memory_bytes=6 << 30):
        super().__init__()
        self.memory_bytes, self.upload_count, self.max_upload_bytes, self.mocks = memory_bytes, 0, 0, ExitStack()

    def __enter__(self):
        for name, value in self.get_mock_values().items():
            self.mocks.enter_context(mock.patch(f"torch.{self.device.type}.{name}", return_value=value))
        super().__enter__()
        return self.device

    def __exit__(self, *error):
        self.mocks.close()
        return super().__exit__(*error)

    def mark_on_stub(self, result):
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            tensor.untyped_storage().on_stub = True
        return result

    def record_upload(self, result):
        self.upload_count, self.max_upload_bytes = self.upload_count + 1, max(self.max_upload_bytes, result.nbytes)
        return self.mark_on_stub(result)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = list(filter(torch.is_tensor, tree_leaves((args, kwargs))))
        uses_stub = any(map(is_on_stub, tensors))
        if name == "__get__" and uses_stub:
            if function.__self__.__name__ == "grad":  # autograd creates it outside this mode
                return self.mark_on_stub(function(*args))
            attributes = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            return attributes.get(function.__self__.__name__, function(*args))
        if name in ("to", "cpu"):
            copy = kwargs.pop("copy", False)
            device, dtype, *_ = torch._C._nn._parse_to(*args[1:], **kwargs) if name == "to" else (CPU, None)
            uses_stub = (
                uses_stub
                if device is None
                else is_on_stub(tensors[1])
                if tensors[1:]
                else device.type == self.device.type
            )
            changes_device = uses_stub != is_on_stub(args[0])
            moved = args[0].to(dtype or args[0].dtype, copy=changes_device or copy)
            return moved if not uses_stub else self.record_upload(moved) if changes_device else self.mark_on_stub(moved)
        if kwargs.get("device") is not None:
            device = torch.device(kwargs["device"])
            uses_stub = device.type == self.device.type
            kwargs["device"] = CPU if uses_stub else device
        elif name in ("__getitem__", "__setitem__"):  # indices may stay on the CPU
            assert is_on_stub(args[0]) or not uses_stub, "a CPU tensor indexed or filled from the GPU"
            self.upload_count += uses_stub and not all(map(is_on_stub, tensors))
        elif uses_stub and name not in CROSS_DEVICE_FUNCTIONS:
            assert name not in ("numpy", "__array__"), "NumPy on the GPU"
            assert all(is_on_stub(tensor) or tensor.ndim == 0 for tensor in tensors), f"{name} mixes devices"
        if not uses_stub or name == "copy_":
            return function(*args, **kwargs)
        result = call_with_float32_accumulation(function, self.prepare_arguments(name, args, kwargs), kwargs)
        return self.record_upload(result) if name in ("tensor", "new_tensor") else self.mark_on_stub(result)


class StubMPS(StubGPU):
    """An Apple GPU under torch 2.5."""

    device = torch.device("mps", 7)

    def get_mock_values(self):
        return dict(
            recommended_max_memory=self.memory_bytes, current_allocated_memory=0, driver_allocated_memory=1 << 28
        )

    def mark_on_stub(self, result):
        assert all(getattr(x, "dtype", None) != torch.float64 for x in tree_leaves(result)), "float64 on MPS"
        return super().mark_on_stub(result)

    def prepare_arguments(self, name, args, kwargs):
        assert not (name == "interpolate" and (kwargs["antialias"] or kwargs["mode"] == "bicubic")), (
            "unsupported resize"
        )
        assert not (name == "grid_sample" and (args[0].ndim == 5 or kwargs["padding_mode"] == "border")), (
            "unsupported grid_sample mode"
        )
        assert name not in ("linalg_eigh", "linalg_solve", "linalg_cholesky_ex"), f"MPS lacks {name}"
        if name.startswith("adaptive_"):
            assert not any(source % target for source, target in zip(args[0].shape[2:], args[1], strict=True)), (
                "uneven pooling"
            )
        return args


class StubCUDA(StubGPU):
    """An NVIDIA GPU with cuDNN's default of TF32. It reports bfloat16 support only if the CPU has fast bfloat16."""

    device = torch.device("cuda", 7)

    def get_mock_values(self):
        memory = dict(
            mem_get_info=(self.memory_bytes,) * 2, memory_reserved=0, memory_allocated=0, max_memory_allocated=0
        )
        capability = (8, 6) if has_fast_bfloat16(CPU) else (7, 5)
        properties = dict(get_device_capability=capability, get_device_name="stub", current_device=self.device.index)
        return dict(synchronize=None, **properties, **memory)

    def prepare_arguments(self, name, args, kwargs):
        if name == "interpolate" and kwargs["antialias"]:
            assert all(source < 47 * target for source, target in zip(args[0].shape[2:], kwargs["size"], strict=True))
        return (*map(round_to_tf32, args[:2]), *args[2:]) if name in ("conv2d", "conv_transpose2d") else args
