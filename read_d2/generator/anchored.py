"""The default form of the recursive VAE, which samples each box against those before it.

The chain is the paper's, mirrored: the root splits off the first box in reading order, so every
box is decoded with its predecessors already on the page. Codes pass from node to node through a
gated cell that the relations share; each relation has its own encoder and decoder around it.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from read_d2.generator.anchors import EDGES, WINDOW, Anchors, EdgeMixture, Surroundings
from read_d2.generator.batch import CONDITIONS, MIN_SIZE, Batch
from read_d2.generator.config import ModelConfig
from read_d2.generator.hierarchy import LEAF, Relation
from read_d2.generator.network import Drafts, PerRelation, RecursiveVAE, choose

_VIEWS = 4  # Features for each number, see _views.
_LEAF_NUMBERS = 10
_GRID = 6  # Cells a side in the coarse picture of a page that its latent code must predict.


class AnchoredVAE(RecursiveVAE):
    """Sizes and offsets are mixtures at the anchors of ``anchors.py``, not regressions."""

    reference = "previous"

    def __init__(self, config: ModelConfig, classes: int, dropout: float = 0.0) -> None:
        super().__init__()
        code, hidden, self.classes = config.code_size, config.hidden_size, classes
        leaf, page = _LEAF_NUMBERS * _VIEWS + classes, config.latent_size + CONDITIONS
        self.dropout, self.temperature = nn.Dropout(dropout), config.temperature

        self.encoders = _RelationLayer(leaf, code // 2)
        self.merge = nn.LSTM(code // 2, code // 2, batch_first=True)
        self.root_encoder = nn.Linear(2 * (code // 2) + CONDITIONS, 2 * config.latent_size)

        self.root_decoder = nn.Sequential(nn.Linear(page, code), nn.SiLU(), nn.Linear(code, code))
        self.outline = nn.Sequential(nn.SiLU(), nn.Linear(code, classes + 2 * _GRID**2))
        self.feedback = _RelationLayer(leaf, code)
        self.split = nn.LSTM(code, code, batch_first=True)
        self.classifier = _head(2 * code, hidden, LEAF + 1)
        self.decoders = _RelationLayer(2 * code, hidden)
        self.label_head = nn.Sequential(nn.SiLU(), nn.Linear(hidden, classes))
        self.label_embedding = nn.Embedding(classes, hidden)
        nn.init.normal_(self.label_embedding.weight, std=0.3)
        blank = torch.zeros(1, dtype=torch.int64)
        around = Surroundings(torch.zeros(1, 2, 4), blank.expand(1, 2), blank)
        tables = [around.anchors([torch.zeros(1)] * edge) for edge in range(len(EDGES))]
        self.clues = nn.ModuleList(nn.Linear(t.clues.shape[1] * _VIEWS, hidden) for t in tables)
        self.edge_heads = nn.ModuleList(_head(hidden, hidden, 3 * len(t.spreads)) for t in tables)

    def encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        leaves = self._embed(self.encoders, batch)
        pages, steps = torch.arange(len(leaves))[:, None], torch.arange(leaves.shape[1])
        last_first = (batch.counts[:, None] - 1 - steps).clamp(min=0)
        codes = self.merge(F.silu(leaves[pages, last_first]))[0]
        average = (codes * batch.mask[..., None]).sum(1) / batch.counts[:, None]
        root = codes[pages[:, 0], batch.counts - 1]
        return self.root_encoder(torch.cat([root, average, batch.conditions], 1)).chunk(2, 1)

    def reconstruction_losses(self, batch: Batch, latents: Tensor) -> dict[str, Tensor]:
        root = self.root_decoder(torch.cat([latents, batch.conditions], 1))
        inputs = F.pad(self._embed(self.feedback, batch), (0, 0, 1, 0)) + root[:, None]
        nodes = torch.cat([self.split(self.dropout(F.silu(inputs)))[0], inputs], 2)
        mask = batch.mask
        following = F.pad(batch.relations.masked_fill(~mask, LEAF)[:, 1:], (0, 1), value=LEAF)
        answers = self.classifier(self.dropout(nodes[:, 1:][mask]))

        labels, boxes = batch.labels[mask], batch.boxes[mask]
        hidden = self.decoders(self.dropout(nodes[:, :-1][mask]), batch.relations[mask])
        label_loss = F.cross_entropy(self.label_head(hidden), labels, reduction="sum")
        hidden = hidden + self.label_embedding(labels)
        pages, steps = torch.where(mask)
        around = _surroundings(batch.boxes, batch.labels, pages, steps, labels)
        edges, costs = [boxes[:, column] for column in EDGES], []
        for index, edge in enumerate(edges):
            hidden, mixture = self._edge(index, hidden, around.anchors(edges[:index]))
            costs.append(-(mixture.log_density(edge) + math.log(MIN_SIZE)).sum())
        left, right, top, bottom = costs
        return {
            "leaf": label_loss + right + bottom + self._outline_loss(root, batch),
            "position": left + top,
            "classifier": F.cross_entropy(answers, following[mask], reduction="sum"),
        }

    def decode(
        self, latents: Tensor, conditions: Tensor, max_boxes: int, rng: torch.Generator
    ) -> Drafts:
        inputs = root = self.root_decoder(torch.cat([latents, conditions], 1))
        boxes = torch.zeros(len(root), max_boxes, 4)
        labels = torch.full((len(root), max_boxes), -1)
        live, previous, state = torch.arange(len(root)), torch.zeros(len(root), 4), None
        relations = torch.full_like(live, Relation.ENCLOSED)
        for step in range(max_boxes):
            codes, state = self.split(F.silu(inputs)[:, None], state)
            nodes = torch.cat([codes[:, 0], inputs], 1)
            if step:
                relations = choose(self.classifier(nodes).softmax(1), rng)
                going = torch.where(relations != LEAF)[0]
                if not len(going):
                    break
                live, nodes, relations, previous = (
                    x[going] for x in (live, nodes, relations, previous)
                )
                state = tuple(x[:, going] for x in state)
            hidden = self.decoders(nodes, relations)
            label = choose(self.label_head(hidden).softmax(1), rng)
            hidden = hidden + self.label_embedding(label)
            around = _surroundings(boxes, labels, live, torch.full_like(live, step), label)
            edges: list[Tensor] = []
            for index in range(len(EDGES)):
                hidden, mixture = self._edge(index, hidden, around.anchors(edges))
                edges.append(mixture.sample(self.temperature, rng))
            box = torch.stack([edges[EDGES.index(column)] for column in range(4)], 1)
            boxes[live, step], labels[live, step] = box, label
            inputs = self.feedback(self._describe(box, previous, label), relations) + root[live]
            previous = box
        longest = int((labels >= 0).sum(1).max())
        boxes, labels = boxes[:, :longest], labels[:, :longest]
        return Drafts(boxes.double().numpy(), labels.numpy(), (labels >= 0).numpy())

    def _describe(self, boxes: Tensor, previous: Tensor, labels: Tensor) -> Tensor:
        """Return the features of (n, 4) leaves: place, size, offsets and class."""
        offsets = boxes - previous[:, [0, 3, 2, 3]]
        numbers = torch.cat([boxes, boxes[:, 2:] - boxes[:, :2], offsets], 1)
        return torch.cat([_views(numbers), 2 * F.one_hot(labels, self.classes)], 1)

    def _embed(self, layer: nn.Module, batch: Batch) -> Tensor:
        mask, previous = batch.mask, F.pad(batch.boxes, (0, 0, 1, 0))[:, :-1]
        features = self._describe(batch.boxes[mask], previous[mask], batch.labels[mask])
        rows = layer(features, batch.relations[mask])
        return rows.new_zeros(*mask.shape, rows.shape[1]).index_put((mask,), rows)

    def _edge(self, index: int, hidden: Tensor, anchors: Anchors) -> tuple[Tensor, EdgeMixture]:
        hidden = hidden + self.clues[index](_views(anchors.clues))
        return hidden, EdgeMixture(self.edge_heads[index](F.silu(hidden)), anchors)

    def _outline_loss(self, root: Tensor, batch: Batch) -> Tensor:
        """An auxiliary loss against posterior collapse, in which the decoder ignores the code.

        The root must predict its page's class counts, and where the page has boxes and edges.
        """
        log_counts, picture = self.outline(root).tensor_split([self.classes], 1)
        counts = (F.one_hot(batch.labels, self.classes) * batch.mask[..., None]).sum(1)
        boxes = batch.boxes[..., None] * _GRID - torch.arange(_GRID)
        across, down = (boxes[:, :, 2:].clamp(0, 1) - boxes[:, :, :2].clamp(0, 1)).unbind(2)
        lefts = (1 - (boxes[:, :, 0] - 0.5).abs()).clamp(min=0)
        target = (down.transpose(1, 2) @ torch.cat([across, lefts], 2)).flatten(1).clamp(max=1)
        return F.poisson_nll_loss(
            log_counts, counts, full=True, reduction="sum"
        ) + F.binary_cross_entropy_with_logits(picture, target, reduction="sum")


class _RelationLayer(nn.Module):
    """A linear layer for each relation, added to a shared one, since some relations are rare."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.shared = nn.Linear(inputs, outputs)
        self.own = PerRelation(lambda: nn.Linear(inputs, outputs))
        for parameter in self.own.parameters():
            nn.init.zeros_(parameter)

    def forward(self, rows: Tensor, relations: Tensor) -> Tensor:
        return self.shared(rows) + 0.5 * self.own(rows, relations)


def _head(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def _views(numbers: Tensor) -> Tensor:
    """Encode (n, k) lengths as (n, 4k) features, for coarse and for fine differences."""
    near_edge = ((numbers - 0.88) * 15).sigmoid()
    return torch.cat([2 * numbers, (numbers * 10).tanh(), (numbers * 80).tanh(), 2 * near_edge], 1)


def _surroundings(
    boxes: Tensor, labels: Tensor, pages: Tensor, steps: Tensor, label: Tensor
) -> Surroundings:
    """Look back from leaf ``steps[i]`` of page ``pages[i]`` in padded boxes and labels."""
    earlier = steps[:, None] - 1 - torch.arange(min(max(int(steps.max()), 2), WINDOW))
    places, present = (pages[:, None], earlier.clamp(min=0)), earlier >= 0
    return Surroundings(
        boxes[places] * present[..., None], labels[places].masked_fill(~present, -1), label
    )
