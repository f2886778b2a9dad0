import optree


class Walker:
    def __init__(self) -> None:
        self.leaves = optree.tree_iter({"weights": [1.0, 2.0]}, is_leaf=self.is_leaf)

    def is_leaf(self, node: object) -> bool:
        return isinstance(node, list)


def step() -> object:
    return next(Walker().leaves)
