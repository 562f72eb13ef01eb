"""What networks.py and rivals.py share: a recorder of PyTorch's outputs and gradients under ablate's names."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

# A parameter, and how to arrange it (or its gradient) as ablate stores it.
Named = dict[str, tuple[Tensor, Callable[[Tensor], Tensor]]]
# A layer, its options, and the places of its inputs; without those it reads the node before it.
Node = tuple[str, object] | tuple[str, object, list[int]]
WINDOW: Node = ("input", "window")


def same(x: Tensor) -> Tensor:
    return x


def dense(prefix: str, module: nn.Module) -> Named:
    """A linear layer or a convolution: [out, in, taps] becomes [taps * in, out]."""
    named: Named = {
        f"{prefix}.weight": (module.weight, lambda w: w.reshape(*w.shape[:2], -1).permute(2, 1, 0).flatten(0, 1))
    }
    return named if module.bias is None else named | {f"{prefix}.bias": (module.bias, same)}


def norm(prefix: str, module: nn.Module) -> Named:
    return {f"{prefix}.gain": (module.weight, same), f"{prefix}.bias": (module.bias, same)}


def shaken(module: nn.Module) -> nn.Module:
    """Moves every parameter off its special first value, and gives layer norms ablate's epsilon."""
    for part in module.modules():
        if isinstance(part, nn.LayerNorm):
            part.eps = 1e-6
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return module


class Fixture:
    """Computes in double precision, so that only ablate's rounding counts against the tolerance."""

    def __init__(self) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        torch.set_default_dtype(torch.float64)
        self.cases: dict[str, dict[str, object]] = {}
        self.tensors: dict[str, Tensor] = {}

    def keep(self, name: str, tensor: Tensor) -> None:
        self.tensors[name] = tensor.detach().float().clone().contiguous()

    def begin(self, case: str, nodes: Sequence[Node], named: Named, inputs: dict[str, Tensor], **facts: object) -> None:
        self.cases[case] = {"nodes": nodes, **facts}
        for name, tensor in inputs.items():
            self.keep(f"{case}/input/{name}", tensor)
        for name, (parameter, arrange) in named.items():
            self.keep(f"{case}/weight/{name}", arrange(parameter))

    def gradients(
        self, case: str, nodes: Sequence[Node], named: Named, run: Callable[..., Tensor], **inputs: Tensor
    ) -> None:
        """Records the output, and each parameter's gradient for a random gradient of the output."""
        self.begin(case, nodes, named, inputs)
        output = run(*inputs.values())
        slope = torch.randn_like(output)
        output.backward(slope)
        self.keep(f"{case}/output", output)
        self.keep(f"{case}/slope", slope)
        for name, (parameter, arrange) in named.items():
            if parameter.requires_grad:
                self.keep(f"{case}/gradient/{name}", arrange(parameter.grad))

    def write(self, name: str) -> None:
        save_file(self.tensors, Path(__file__).with_name(name), {"cases": json.dumps(self.cases)})
