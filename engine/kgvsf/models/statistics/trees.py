"""Boosted trees kept as arrays of nodes, so that only growing them needs LightGBM."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

MISSING = 2  # the branch of a missing value
LARGEST_THRESHOLD = 1e30  # LightGBM's may not fit float32


class Trees(nn.Module):
    """`count` regression trees of at most `leaves` leaves each."""

    feature: Tensor
    threshold: Tensor  # of a leaf, its value
    branches: Tensor  # (tree, node, 3): where to go if below, above or missing; a leaf stays

    def __init__(self, count: int, leaves: int) -> None:
        super().__init__()
        self.count = count
        self.leaves = leaves
        shape = (count, 2 * leaves - 1)
        self.register_buffer("feature", torch.zeros(shape, dtype=torch.int16))
        self.register_buffer("threshold", torch.zeros(shape))
        self.register_buffer("branches", torch.zeros(*shape, 3, dtype=torch.int16))

    def forward(self, table: Tensor) -> Tensor:
        """The sum over the trees for each row of (row, feature); NaN is a missing value."""
        tree = torch.arange(self.count, device=table.device)
        node = torch.zeros_like(tree).expand(len(table), -1)
        for _ in range(self.leaves - 1):
            value = table.gather(1, self.feature[tree, node].long())
            way = torch.where(value.isnan(), MISSING, (value > self.threshold[tree, node]).long())
            before = node
            node = self.branches[tree, node, way].long()
            if torch.equal(node, before):
                break
        return self.threshold[tree, node].sum(1)

    def grow(
        self, table: np.ndarray, target: np.ndarray, settings: dict[str, Any], **data: Any
    ) -> None:
        """Fit (row, feature) to (row,), replacing all trees. `settings` and `data` are LightGBM's."""
        import lightgbm

        fixed = {"num_leaves": self.leaves, "deterministic": True, "num_threads": 1, "verbose": -1}
        booster = lightgbm.train(
            settings | fixed, lightgbm.Dataset(table, target, **data), self.count
        )
        for buffer in self.buffers():
            buffer.zero_()
        for tree, about in enumerate(booster.dump_model()["tree_info"]):
            nodes = [about["tree_structure"]]
            for index, node in enumerate(nodes):  # grows as children are met
                if "leaf_value" in node:
                    self.threshold[tree, index] = node["leaf_value"]
                    self.branches[tree, index] = index
                    continue
                left = len(nodes)
                right = left + 1
                nodes += [node["left_child"], node["right_child"]]
                missing_left = node["default_left"]
                if node["missing_type"] != "NaN":  # LightGBM then reads a missing value as zero
                    missing_left = node["threshold"] >= 0
                self.feature[tree, index] = node["split_feature"]
                self.threshold[tree, index] = min(node["threshold"], LARGEST_THRESHOLD)
                self.branches[tree, index] = torch.tensor(
                    [left, right, left if missing_left else right]
                )
