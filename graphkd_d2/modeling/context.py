"""Attention across the page.

A small network's cells see a few lines around them. Whether a line is the title, or where a table
ends, depends on the rest of the page.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Fixed, so that a student with fewer layers can start from its teacher's first ones.
_WIDTH, _HEADS = 96, 3
_WAVES = (1.5, 3.0, 6.0, 12.0, 24.0, 48.0)  # radians along the long side


class PageContext(nn.Module):
    """Transformer layers over the cells of a coarse map.

    Its output starts at zero, so it can be added to a network that was trained without it.
    """

    def __init__(self, in_channels: int, out_channels: int, layers: int) -> None:
        super().__init__()
        self.cells = nn.Linear(in_channels, _WIDTH)
        self.places = nn.Linear(4 * len(_WAVES), _WIDTH)
        self.norm_in, self.norm_out = nn.LayerNorm(_WIDTH), nn.LayerNorm(_WIDTH)
        self.layers = nn.Sequential(*(_Layer() for _ in range(layers)))
        self.out = nn.Linear(_WIDTH, out_channels, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, level: Tensor) -> Tensor:
        """(N, in_channels, H, W) to (N, out_channels, H, W)."""
        count, _, height, width = level.shape
        x = self.norm_in(self.cells(level.permute(0, 2, 3, 1).flatten(1, 2)))
        x = self.layers(x + self.places(_places(height, width, level.device)))
        return self.out(self.norm_out(x)).view(count, height, width, -1).permute(0, 3, 1, 2)


def _places(height: int, width: int, device: torch.device) -> Tensor:
    """Each cell's position in long sides of the map, so that it is alike at any resolution."""
    ys, xs = (torch.arange(count, device=device) + 0.5 for count in (height, width))
    cells = torch.stack(torch.meshgrid(ys, xs, indexing="ij"), dim=2).view(-1, 2, 1)
    angles = (cells / cells.max() * cells.new_tensor(_WAVES)).flatten(1)
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class _Layer(nn.Module):
    """``nn.TransformerEncoderLayer`` is traced with the length of its input as a constant."""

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
        attended = F.scaled_dot_product_attention(*heads.permute(2, 0, 3, 1, 4).unbind())
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.mix(x)
