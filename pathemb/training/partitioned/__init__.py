"""Training on a Dask cluster, with the table in partitions.

A run is a series of rounds. Each round starts from files in a shared folder and ends by writing there. So what Dask
must compute again when it loses a worker never reaches back past the round's start.

`run` trains without a task, on pairs of partitions, as PyTorch-BigGraph does. `task_run` trains the default task, on
slices of its items. Only `sizing` may be imported without Dask.
"""
