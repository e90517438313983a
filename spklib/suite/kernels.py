"""Starting a fresh kernel of this Python for each notebook. On Linux it is forked."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, Self

from ipykernel.kernelspec import get_kernel_dict
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning import LocalProvisioner
from jupyter_core.utils import run_sync

from spklib._util import SpklibError
from spklib._util.parallel import get_job_count, get_worker_setting

CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive a fork
_DEFAULT_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",  # idle BLAS threads spin, and slow the other kernel
    # By default glibc returns each large array to the system, and faults the next in page by page.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MPLBACKEND": "module://matplotlib_inline.backend_inline",  # ipykernel would set it too late
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # importing the debugger would print a warning
}
_KERNEL_ARGUMENTS = [
    "--log-level=ERROR",
    "--IPKernelApp.exec_lines=__import__('gc').set_threshold(100_000)",  # faster imports and plots
]


class _ForkedProcess:
    """The part of `subprocess.Popen` that jupyter_client uses, for a child of the fork server."""

    stdin = stdout = stderr = None

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def poll(self) -> int | None:
        """Return None if the process is running, and 1 if it is a zombie or has been reaped."""
        with suppress(FileNotFoundError, ProcessLookupError):
            status = Path(f"/proc/{self.pid}/status").read_bytes()
            return 1 if b"State:\tZ" in status else None
        return 1

    wait = poll  # it is called only after the process has exited

    def kill(self) -> None:
        os.kill(self.pid, signal.SIGKILL)

    def send_signal(self, number: int) -> None:
        os.kill(self.pid, number)


class _ForkProvisioner(LocalProvisioner):
    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        self.pid = self.pgid = self.parent.launcher.fork_kernel(  # type: ignore[union-attr]
            cmd[cmd.index("-f") :], options["env"]
        )
        self.process = _ForkedProcess(self.pid)  # type: ignore[assignment]
        return self.connection_info


class Kernel(AsyncKernelManager):
    """A kernel of this interpreter, whichever one the user's `python3` kernel spec names."""

    def __init__(self, launcher: KernelLauncher, variables: dict[str, str]) -> None:
        super().__init__(kernel_name="python3")
        self.launcher = launcher
        self.variables = variables
        self._clients: list[Any] = []
        if CAN_FORK:
            self.provisioner = _ForkProvisioner(parent=self, kernel_spec=self.kernel_spec)

    @property
    def kernel_spec(self) -> KernelSpec:
        """The specification that launches ipykernel with `sys.executable`."""
        return KernelSpec(**get_kernel_dict(extra_arguments=_KERNEL_ARGUMENTS))

    async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
        """Start the kernel with `variables` as its environment."""
        await super().start_kernel(env=self.variables, **options)
        if self.launcher.is_cancelled:
            self.launcher.kill_kernels()

    def client(self, **options: Any) -> Any:
        """Return a client, whose sockets and threads `close_kernel` releases."""
        self._clients.append(super().client(**options))
        return self._clients[-1]

    def close_kernel(self) -> None:
        """Kill the kernel and stop its clients. papermill does neither for a given manager."""
        if self.has_kernel:
            run_sync(self.shutdown_kernel)(now=True)
        while self._clients:
            self._clients.pop().stop_channels()


class KernelLauncher:
    """A context in which kernels can be created. They inherit the settings of `workers`.

    Attributes
    ----------
    job_count : int
        The number of worker threads in each kernel.
    is_cancelled : bool
        Whether `kill_kernels` was called.
    """

    def __init__(self) -> None:
        self.job_count = get_job_count()
        self.is_cancelled = False
        self._kernels: list[Kernel] = []
        self._lock = threading.Lock()
        self._variables = {
            **_DEFAULT_VARIABLES,
            **os.environ,
            "SPKLIB_BATCH": "1",
            "SPKLIB_SCHEDULER": get_worker_setting("SPKLIB_SCHEDULER"),
        }

    def __enter__(self) -> Self:
        if CAN_FORK:
            self._connection, server_connection = Pipe()
            with server_connection:
                self._server = subprocess.Popen(
                    [sys.executable, "-P", "-m", "spklib.suite.fork_server"],
                    stdin=server_connection.fileno(),
                    env=self._variables | {"PYTHONPATH": os.pathsep.join(sys.path)},
                    start_new_session=True,  # Ctrl-C is for this process to handle
                )
        return self

    def __exit__(self, *error: object) -> None:
        if CAN_FORK:
            self._connection.close()
            if not self._kernels:  # a parameter was rejected, and the server is still importing
                self._server.kill()
            self._server.wait()

    def create_kernel(self, variables: dict[str, str]) -> Kernel:
        """Return a kernel with further environment variables, for papermill to start."""
        kernel = Kernel(self, self._variables | {"SPKLIB_JOBS": str(self.job_count)} | variables)
        self._kernels.append(kernel)
        return kernel

    def fork_kernel(self, arguments: list[str], variables: dict[str, str]) -> int:
        """Start ipykernel through the fork server, and return its PID."""
        with self._lock, suppress(EOFError, ConnectionError):
            self._connection.send((arguments, variables))
            return int(self._connection.recv())
        raise SpklibError("The process that starts the kernels died, perhaps for lack of memory.")

    def kill_kernels(self) -> None:
        """From any thread, make every notebook fail, even one whose kernel has yet to start."""
        self.is_cancelled = True
        for kernel in self._kernels:
            with suppress(AttributeError, ProcessLookupError):
                kernel.provisioner.process.kill()  # type: ignore[union-attr]
