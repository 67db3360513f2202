"""A whole run with a task on a cluster. It is the ordinary run, with an objective that the workers train."""

from pathlib import Path

from distributed import Client

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.model import Model
from pathemb.settings import ResolvedSettings, Settings
from pathemb.tasks.task import Task
from pathemb.training.objectives.choice import Objectives
from pathemb.training.partitioned.cluster import Cluster
from pathemb.training.partitioned.scratch import Scratch
from pathemb.training.partitioned.sizing import check_task_fits, cluster_refusal
from pathemb.training.partitioned.softmax import ClusterSoftmax
from pathemb.training.run import Run
from pathemb.training.trainer import Progress, Reporter, uninterrupted


class TaskRun(Run):
    """Checks a job and its cluster when it is made, and does the job in `complete`.

    Args:
        graph: What to learn from.
        requested: The settings as the user gave them. Their `threads` are those of each task, and of the client.
        client: Leads to the cluster.
        path: The model's file. The workers must see its folder.
        overwrite: Whether a file that is no model, and a checkpoint of another job, may be replaced.
    """

    def __init__(
        self, graph: Graph, requested: Settings, client: Client, path: Path, *, overwrite: bool = False
    ) -> None:
        checkpoint = path.with_name(f"{path.name}.checkpoint")
        super().__init__(graph, requested, checkpoint=checkpoint, overwrite=overwrite, elsewhere=self._on_cluster)
        if refusal := cluster_refusal(self.task, self.settings):
            raise PathembError(refusal)
        assert self.task
        self._cluster = Cluster(client)
        check_task_fits(graph, self.task, self.settings, self._cluster.slot_bytes)
        self._worker_threads = requested.threads or self._cluster.threads
        self._path = path
        self._overwrite = overwrite
        self._scratch = Scratch(path.absolute().with_name(f"{path.name}.vectors"))

    def complete(self, report: Reporter | None = None) -> Model:
        """Trains, saves the model, and opens it. The checkpoint goes once the model is safe."""
        with self._scratch.made():
            self._cluster.check_shares(self._scratch.mark)
            model = super().complete(report)
            if report:
                report(Progress("Saving the model", 0, 0))
            with uninterrupted():
                model.save(self._path, overwrite=self._overwrite)
                self.checkpoint.remove()
        return Model.load(self._path)

    def _on_cluster(self, graph: Graph, task: Task | None, settings: ResolvedSettings) -> Objectives:
        assert task
        objective = ClusterSoftmax(graph, task, settings, self._cluster, self._scratch, self._worker_threads)
        return Objectives([objective], objective)
