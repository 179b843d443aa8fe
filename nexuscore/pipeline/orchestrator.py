"""Runs a pipeline's stages in order, as one run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from nexuscore.pipeline.checkpoint import Checkpoint
from nexuscore.pipeline.definition import StageTable
from nexuscore.process.stdin import Stdin, repeating
from nexuscore.supervisor.result import StageResult
from nexuscore.supervisor.runner import StageRunner


@dataclass
class Orchestrator:
    """Each stage decides on its own failures. Only an abort ends the pipeline."""

    runner: StageRunner
    checkpoint: Checkpoint
    agent: str
    model: str | None = None
    results: list[StageResult] = field(default_factory=list)

    def run(self, tables: Sequence[StageTable], cwd: Path) -> StageResult | None:
        """Run the stages that are not finished, and return the one that aborted, if any."""
        for place, table in enumerate(tables, 1):
            heading = f"[{place}/{len(tables)}] {table.name}"
            if table.name in self.checkpoint.finished:
                self.runner.run.say(f"{heading}: finished earlier")
                continue
            self.runner.run.say(heading)
            self.results.append(result := self._run_stage(table, cwd))
            if not self._goes_on_after(table.name, result):
                return result
            self.checkpoint.finished.append(table.name)
            self.checkpoint.save()
        return None

    def _run_stage(self, table: StageTable, cwd: Path) -> StageResult:
        ours = {"NEXUS_OUTPUTS": str(self.checkpoint.outputs), "NEXUS_STAGE": table.name}
        env, stage = {**os.environ, **ours, "PWD": str(cwd)}, table.stage()
        with self._input(table.input) as stdin:
            return self.runner.run_stage(
                replace(
                    stage,
                    commands=[replace(command, cwd=cwd, env=env) for command in stage.commands],
                    stdin=stdin,
                    save_stdout_to=self.checkpoint.output_of(table.name),
                    agent=self.agent,
                    model=self.model,
                )
            )

    def _goes_on_after(self, name: str, result: StageResult) -> bool:
        if not (result.diagnosis and result.decision):
            for line in result.remarks():
                self.runner.run.say(line)
            return result.status == "succeeded"
        is_skipped = result.decision.action == "skip"
        if result.status == "failed":
            what = f"{name} failed ({result.diagnosis.error_class})"
            self.runner.run.say(f"{what}{', skipping it' * is_skipped}: {result.diagnosis.cause}")
            for line in result.remarks():
                self.runner.run.say(line)
        return is_skipped

    @contextmanager
    def _input(self, stage: str | None) -> Iterator[Stdin]:
        """A stage that was skipped left no output, which reads as none."""
        if stage is None or not self.checkpoint.output_of(stage).exists():
            yield Stdin()
            return
        with self.checkpoint.output_of(stage).open("rb") as file, repeating(file.fileno()) as stdin:
            yield stdin
