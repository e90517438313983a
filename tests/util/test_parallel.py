"""Workers: a cluster's queue, the cache on Dask, and the limit on cores."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import LocalCluster
from threadpoolctl import ThreadpoolController, threadpool_limits

from spklib._util import SpklibError, compute_digest
from spklib._util.cache import get_or_compute
from spklib._util.parallel import parallel_map, workers
from spklib.features import mfcc
from spklib.systems import Mixtures, System

CLUSTER_OPTIONS = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}


def test_parallel_map_waits_for_queued_dask_workers(caplog):
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **CLUSTER_OPTIONS) as cluster:
        timer = threading.Timer(11, cluster.scale, [1])  # joblib alone gives up after 10 s
        timer.start()
        try:
            with workers(scheduler=cluster.scheduler_address):
                assert parallel_map(abs, [-1, 2, -3]) == [1, 2, 3]
        finally:
            timer.cancel()
    assert "no worker yet" in caplog.text


def test_parallel_map_on_dask_uses_client_cache_and_checks_source(tmp_path, monkeypatch):
    task = partial(get_or_compute, compute=partial(compute_digest, "anything"))
    worker_environment = {"SPKLIB_CACHE": str(tmp_path / "theirs")}
    with (
        LocalCluster(
            n_workers=1, processes=True, env=worker_environment, **CLUSTER_OPTIONS
        ) as cluster,
        workers(scheduler=cluster.scheduler_address),
    ):
        monkeypatch.setenv("SPKLIB_CACHE", "off")
        parallel_map(task, ["a", "b"])
        assert not list(tmp_path.iterdir())
        monkeypatch.setenv("SPKLIB_CACHE", str(tmp_path / "ours"))
        parallel_map(task, ["a", "b"])
        assert len(list(tmp_path.glob("ours/**/output.pkl"))) == 2
        assert not (tmp_path / "theirs").exists()
        monkeypatch.delenv("SPKLIB_CACHE")
        parallel_map(task, ["a", "b"])
        assert len(list(tmp_path.glob("theirs/**/output.pkl"))) == 2

        with monkeypatch.context() as patch:  # as if this process had started after an edit
            patch.setattr("spklib._util.parallel.get_source_hash", lambda prefixes: "edited")
            with pytest.raises(SpklibError, match="restart both the workers"):
                parallel_map(task, ["a", "b"])


@pytest.mark.parametrize("jobs", [1, -1])
def test_enroll_limits_blas_to_one_thread(rng, jobs):
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.info():
        pytest.skip("this BLAS does not let its threads be limited")
    thread_counts = {}

    def record_thread_count(step):
        thread_counts[step] = max(library["num_threads"] for library in blas.info())

    class InstrumentedMixtures(Mixtures):
        def learn(self, features, seed):
            record_thread_count("learn")
            return super().learn(features, seed)

        def pool(self, speakers, seed):
            record_thread_count("pool")
            return super().pool(speakers, seed)

    with threadpool_limits(2), workers(jobs=jobs):
        System("watched", mfcc, InstrumentedMixtures(2)).enroll(
            {name: rng.normal(size=8000) for name in "ab"}
        )
        record_thread_count("after")
    assert thread_counts == {"learn": 1, "pool": 1, "after": 2}


def test_workers_applies_to_each_calling_thread(monkeypatch):
    monkeypatch.setenv("SPKLIB_JOBS", "1")
    all_started = threading.Barrier(2 + 3, timeout=60)

    def get_thread_id(item):
        all_started.wait()
        return threading.get_ident()

    def count_threads(jobs):
        with workers(jobs=jobs):
            return len(set(parallel_map(get_thread_id, range(2 * jobs))))

    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(count_threads, [2, 3])) == [2, 3]


@pytest.mark.parametrize("jobs", [0, -2, 1.5])
def test_workers_rejects_invalid_job_count(jobs):
    with pytest.raises(SpklibError, match="jobs must be"), workers(jobs=jobs):
        pass
