"""Attention across the page.

A small network's cells see a few lines around them. Whether a line is the title, or where a table
ends, depends on the rest of the page.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Fixed, so that a student with fewer layers can start from its teacher's first ones.
_WIDTH, _HEADS = 96, 3
_FREQUENCIES = (1.5, 3.0, 6.0, 12.0, 24.0, 48.0)  # in radians along the map's long side


class PageContext(nn.Module):
    """Transformer layers over the cells of a coarse map.

    Its output starts at zero, so it can be added to a network that was trained without it.
    """

    def __init__(self, in_channels: int, out_channels: int, layers: int) -> None:
        super().__init__()
        self.cells = nn.Linear(in_channels, _WIDTH)
        self.places = nn.Linear(4 * len(_FREQUENCIES), _WIDTH)
        self.norm_in, self.norm_out = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.layers = nn.Sequential(*(_Layer() for _ in range(layers)))
        self.out = nn.Linear(_WIDTH, out_channels, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, level: Tensor) -> Tensor:
        """(N, in_channels, H, W) to (N, out_channels, H, W)."""
        count, _, height, width = level.shape
        x = self.norm_in(self.cells(level.permute(0, 2, 3, 1).flatten(1, 2)))
        x = self.layers(x + self.places(_position_encoding(height, width, level.device)))
        return self.out(self.norm_out(x)).view(count, height, width, -1).permute(0, 3, 1, 2)


def _position_encoding(height: int, width: int, device: torch.device) -> Tensor:
    """(H W, 24) sines and cosines of each cell's position, relative to the map's long side."""
    ys, xs = (torch.arange(count, device=device) + 0.5 for count in (height, width))
    cells = torch.stack(torch.meshgrid(ys, xs, indexing="ij"), dim=2).view(-1, 2, 1)
    angles = (cells / cells.max() * cells.new_tensor(_FREQUENCIES)).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class _Layer(nn.Module):
    """A pre-norm transformer layer. Tracing torch's own would fix the length of its input."""

    def __init__(self) -> None:
        super().__init__()
        self.qkv = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, 3 * _WIDTH))
        self.merge = nn.Linear(_WIDTH, _WIDTH)
        self.mix = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            nn.Linear(_WIDTH, 2 * _WIDTH),
            nn.ReLU(True),
            nn.Linear(2 * _WIDTH, _WIDTH),
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(x).view(x.shape[0], -1, 3, _HEADS, _WIDTH // _HEADS)
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()
        # On a CPU, the fused kernel's bfloat16 backward pass is more than twice as slow.
        slow = self.training and query.is_cpu and query.dtype is torch.bfloat16
        if slow or torch.jit.is_tracing():
            attended = (query * (_WIDTH // _HEADS) ** -0.5 @ key.transpose(2, 3)).softmax(
                dim=-1
            ) @ value
        else:
            attended = F.scaled_dot_product_attention(query, key, value)
        x = x + self.merge(attended.transpose(1, 2).reshape_as(x))
        return x + self.mix(x)
