"""Running a notebook through papermill, and committing its files."""

import logging
import os
from pathlib import Path
from typing import Any

from spklib._util import SpklibError
from spklib.suite import run
from spklib.suite.kernels import KernelLauncher
from spklib.suite.notebooks import Notebook
from spklib.suite.study import Study


def _escape_braces(path: Path) -> str:
    return str(path).replace("{", "{{").replace("}", "}}")  # papermill formats its paths


def run_notebook(
    notebook: Notebook, overrides: dict[str, Any], study: Study, launcher: KernelLauncher
) -> list[str]:
    """Run a notebook into a staging directory, and commit its files if it succeeds.

    `study` is its dry run. Returns the names of the records that it wrote.
    """
    import papermill  # here, so that the fork server starts meanwhile
    from nbclient.exceptions import DeadKernelError

    logging.getLogger("papermill").setLevel(logging.ERROR)
    parameters = overrides | {"out": str(study.output_directory)}
    parameters = {name: parameters[name] for name in notebook.defaults if name in parameters}
    search_path = filter(None, [os.environ.get("PYTHONPATH"), str(notebook.path.parent)])
    variables = {"PYTHONPATH": os.pathsep.join(search_path)}
    with study._directory.stage_files(prune=True) as staging_directory:
        variables[run.STAGING_VARIABLE] = str(staging_directory)
        kernel = launcher.create_kernel(variables)
        executed_path = staging_directory / "notebooks" / notebook.path.name
        executed_path.parent.mkdir()
        try:
            papermill.execute_notebook(
                _escape_braces(notebook.path),
                _escape_braces(executed_path),
                parameters,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                request_save_on_cell_execute=False,
                km=kernel,
            )
        except papermill.PapermillExecutionError as error:
            cause = error.evalue
            if error.ename != SpklibError.__name__:
                cause = f"{error.ename}: {cause}"
            path = _save_failed_notebook(executed_path, study)
            raise SpklibError(f"{notebook.name} failed: {cause} (see {path})") from None
        except DeadKernelError:
            raise SpklibError(
                f"{notebook.name} failed: its kernel died, perhaps for lack of memory."
            ) from None
        finally:
            kernel.close_kernel()
        # The cell may have parameters of the user's that the study was not given.
        settings = study.paper.settings.with_user_parameters(notebook.defaults)
        cell_values = settings.parse_values(notebook.defaults | overrides).to_record()
        records = run.read_records(staging_directory)
        for name, record in records.items():
            record["parameters"] = cell_values | record["parameters"]
            run.write_record(staging_directory, name, record)
    return list(records)


def _save_failed_notebook(executed_path: Path, study: Study) -> Path:
    name = f"notebooks/{executed_path.stem}.failed.ipynb"
    directory = run.RunDirectory(study.output_directory, study.notebook)
    with directory.stage_files() as staging_directory:
        (staging_directory / "notebooks").mkdir()
        executed_path.rename(staging_directory / name)
    return directory.path / directory.written_files[name]
