"""READ as published: tanh perceptrons, and plain regression of sizes and offsets."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from read_d2.generator.batch import MIN_SIZE, Batch
from read_d2.generator.config import ModelConfig
from read_d2.generator.hierarchy import LEAF, Relation, place
from read_d2.generator.network import Drafts, PerRelation, RecursiveVAE, choose

# Squared errors in page units are tiny beside the cross-entropies; this puts them on one scale.
_GEOMETRY_WEIGHT = 100.0


class PaperVAE(RecursiveVAE):
    """The root is the last merge, so decoding yields a page's leaves from last to first."""

    reference = "union"

    def __init__(self, config: ModelConfig, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        code, self.classes = config.code_size, classes

        def perceptron(inputs: int, outputs: int) -> nn.Module:
            first, last = (
                nn.Linear(inputs, config.hidden_size),
                nn.Linear(config.hidden_size, outputs),
            )
            return nn.Sequential(first, nn.Tanh(), nn.Dropout(dropout), last)

        self.leaf_encoder = nn.Linear(2 + classes, code)
        self.encoders = PerRelation(lambda: perceptron(2 * code + 2, code))
        self.root_encoder = perceptron(code + 2, 2 * config.latent_size)
        self.root_decoder = perceptron(config.latent_size, code + 2)
        self.decoders = PerRelation(lambda: perceptron(code, 2 * code + 2))
        self.classifier = perceptron(code, LEAF + 1)
        self.leaf_decoder = nn.Linear(code, 2 + classes)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        codes, *leaves = self._leaf_codes(batch).unbind(1)
        for step, leaf in enumerate(leaves, 1):
            live = torch.where(batch.counts > step)[0]
            children = torch.cat([codes, leaf, batch.offsets[:, step]], 1)[live]
            merged = self.encoders(children, batch.relations[live, step]).tanh()
            codes = codes.index_copy(0, live, merged)
        return self.root_encoder(torch.cat([codes, batch.offsets[:, 0]], 1)).chunk(2, 1)

    def reconstruction_losses(self, batch: Batch, latents: Tensor) -> dict[str, Tensor]:
        codes, origins = self._root(latents)
        nodes, leaves, offsets = [], [], []
        for step in range(batch.labels.shape[1] - 1, 0, -1):
            live = torch.where(batch.counts > step)[0]
            nodes.append(codes[live])
            rest, leaf, offset = self._split(nodes[-1], batch.relations[live, step])
            codes = codes.index_copy(0, live, rest)
            leaves.append(leaf)
            offsets.append(offset)
        decoded = torch.cat([*leaves, codes])

        def as_decoded(values: Tensor) -> Tensor:
            return values.transpose(0, 1).flip(0)[batch.mask.T.flip(0)]

        sizes, logits = self.leaf_decoder(decoded).tensor_split([2], 1)
        true_sizes = as_decoded(batch.boxes[..., 2:] - batch.boxes[..., :2])
        leaf_loss = (
            (decoded - as_decoded(self._leaf_codes(batch))).square().mean(1).sum()
            + _GEOMETRY_WEIGHT * (sizes - true_sizes).square().sum()
            + F.cross_entropy(logits, as_decoded(batch.labels), reduction="sum")
        )
        position = (torch.cat([*offsets, origins]) - as_decoded(batch.offsets)).square().sum()
        kinds = as_decoded(batch.relations)[: -len(codes)]
        kinds = torch.cat([kinds, torch.full((len(decoded),), LEAF)])
        answers = self.classifier(torch.cat([*nodes, decoded]))
        return {
            "leaf": leaf_loss,
            "position": _GEOMETRY_WEIGHT * position,
            "classifier": F.cross_entropy(answers, kinds, reduction="sum"),
        }

    def decode(
        self, latents: Tensor, conditions: Tensor, max_boxes: int, rng: torch.Generator
    ) -> Drafts:
        codes, origins = self._root(latents)
        pages = len(codes)
        leaves = torch.zeros(pages, max_boxes, 2 + self.classes)
        offsets = torch.zeros(pages, max_boxes, 2)
        relations = torch.full((pages, max_boxes), int(Relation.ENCLOSED))
        counts, live = torch.zeros(pages, dtype=torch.int64), torch.arange(pages)
        for step in range(max_boxes):
            # Drawn, because "leaf" is seldom the likeliest answer and pages would never end.
            kinds = choose(self.classifier(codes).softmax(1), rng)
            splits = (kinds != LEAF) & (step < max_boxes - 1)
            done, live, kinds = live[~splits], live[splits], kinds[splits]
            leaves[done, step] = self.leaf_decoder(codes[~splits])
            offsets[done, step], counts[done] = origins[done], step + 1
            if not len(live):
                break
            codes, leaf, offsets[live, step] = self._split(codes[splits], kinds)
            leaves[live, step], relations[live, step] = self.leaf_decoder(leaf), kinds
        steps = counts[:, None] - 1 - torch.arange(int(counts.max()))
        merge_order = torch.arange(pages)[:, None], steps.clamp(min=0)
        sizes, logits = leaves[merge_order].tensor_split([2], 2)
        boxes = place(
            sizes.clamp(min=MIN_SIZE).numpy(),
            relations[merge_order].numpy(),
            offsets[merge_order].numpy(),
            self.reference,
        )
        labels = choose(logits.flatten(0, 1).softmax(1), rng).view(steps.shape)
        return Drafts(boxes, labels.numpy(), (steps >= 0).numpy())

    def _leaf_codes(self, batch: Batch) -> Tensor:
        sizes = batch.boxes[..., 2:] - batch.boxes[..., :2]
        return self.leaf_encoder(
            torch.cat([sizes, F.one_hot(batch.labels, self.classes)], 2)
        ).tanh()

    def _root(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the root's code, and the first leaf's offset from the page's corner."""
        return self.root_decoder(latents).tanh().tensor_split([-2], 1)

    def _split(self, codes: Tensor, relations: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the codes of both children, and the offset between them (Eq. 2)."""
        return self.decoders(codes, relations).tanh().tensor_split([codes.shape[1], -2], 1)
