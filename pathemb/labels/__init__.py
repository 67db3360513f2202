"""Predicting a property of nodes, such as an author's area, from the nodes that have it.

`known` reads the labels. `paths` chooses meta-paths, and `views` pools what lies at their ends. `ridge` scores the
labels from each view, and `stacking` weighs those scores into chances. `fit` runs all that, and returns a `LabelModel`.
"""
