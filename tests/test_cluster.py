"""A real Dask cluster, on loopback."""

import os
import signal
import time
from functools import partial

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster

from evoknn import CompositeClassifier, DistanceTreeClassifier
from evoknn.evolution import ProcessMap, WorkerError

QUICK = {"population_size": 6, "generations": 6, "sample_size": 80, "random_state": 0}
QUICK["engine"] = "numexpr"  # whose workers start sooner
tree = partial(DistanceTreeClassifier, **QUICK)


@pytest.fixture
def wine(wine):
    return wine[0].iloc[:, :4], wine[1] == 1


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),  # each costs a restart
        dask.config.set({"distributed.worker.profile.enabled": False}),
        LocalCluster(n_workers=2, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster):
    yield cluster
    cluster.wait_for_workers(2, timeout=60)  # killed ones restart
    assert our_plugins(cluster) == []


def our_plugins(client):
    held = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    return [name for name in held if name.startswith("evoknn")]


def outcome(model):
    return model.formulas_, model.history_


@pytest.mark.parametrize("make", [tree, partial(CompositeClassifier.paper, **QUICK)])
def test_a_serial_run_a_pool_and_a_cluster_give_one_model(make, client, pool, wine):
    serial = outcome(make().fit(*wine))
    assert outcome(make(executor=pool).fit(*wine)) == serial
    assert outcome(make(executor=client).fit(*wine)) == serial


def test_the_data_is_not_sent_with_tasks(client, monkeypatch):
    sent, submit, data = [], client.submit, np.arange(10**5)

    def counting(function, *arguments, **options):
        sent.append(sum(map(len, arguments)))
        return submit(function, *arguments, **options)

    def look_up(place):
        time.sleep(0.02)
        return data[place], os.getpid()

    monkeypatch.setattr(client, "submit", counting)
    with ProcessMap(executor=client) as pmap:
        values, workers = zip(*pmap(look_up, range(40)), *pmap(look_up, range(40)), strict=True)
    assert list(values) == 2 * list(range(40))
    assert len(set(workers) - {os.getpid()}) == 2
    assert 0 < max(sent) < data.nbytes / 20


def test_a_worker_killed_mid_task_costs_time_only(client, wine, tmp_path):
    armed, parent = tmp_path / "armed", os.getpid()

    def accuracy(y, proba):
        if os.getpid() != parent:
            try:
                armed.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
            except FileNotFoundError:
                pass
        return np.mean(proba.argmax(axis=1) == y)

    before = set(client.run(os.getpid).values())
    arm = [lambda state: state.generation == 2 and armed.touch()]
    make = partial(tree, scoring=accuracy, generations=3)
    assert outcome(make(executor=client, callbacks=arm).fit(*wine)) == outcome(make().fit(*wine))
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_errors_and_interrupts_leave_the_cluster_usable(client, wine):
    def interrupt(state):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tree(executor=client, callbacks=[interrupt]).fit(*wine)
    with ProcessMap(executor=client) as pmap:
        with pytest.raises(ZeroDivisionError):
            pmap(lambda x: 1 / x, [1, 0])
        assert pmap(abs, [-1, -2]) == [1, 2]


def test_a_closed_client_is_refused(client):
    closed = Client(client.scheduler.address, set_as_default=False)
    closed.close()
    with pytest.raises(ValueError, match="has been closed"):
        ProcessMap(executor=closed)(abs, [1])


def test_a_task_that_kills_every_worker_is_reported(cluster):
    """This comes last and waits for no restart: under load, Dask may give a worker up."""

    def die(status):
        time.sleep(0.5)  # Dask's nanny can hang if its worker dies before it is seen to start
        os._exit(status)

    with ProcessMap(executor=cluster) as pmap, pytest.raises(WorkerError):
        pmap(die, [1])
    assert our_plugins(cluster) == []
