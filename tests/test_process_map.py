import contextlib
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import pytest
from processes import is_running

from evoknn.evolution import ProcessMap, WorkerError

SPAWN = multiprocessing.get_context("spawn")
POOLS = {
    "threads": partial(ThreadPoolExecutor, 2),
    "executor": partial(ProcessPoolExecutor, 2, mp_context=SPAWN),
    "pool": partial(SPAWN.Pool, 2),
}


@pytest.fixture(scope="module")
def pmap():
    with ProcessMap(n_jobs=2) as shared:
        yield shared


def test_results_come_in_order_from_other_processes(pmap):
    results = pmap(lambda item: (item, os.getpid()), iter(range(101)))
    assert [item for item, _ in results] == list(range(101))
    assert os.getpid() not in {pid for _, pid in results}
    assert pmap(abs, []) == []
    assert pmap(pow, [2, 3], [3, 2]) == [8, 9]


def test_a_function_is_loaded_once_in_each_worker(pmap, tmp_path):
    class Counted:
        def __init__(self):
            self.path = tmp_path / "loads"

        def __setstate__(self, state):
            with state["path"].open("a") as file:
                print(os.getpid(), file=file)

        def __call__(self, item):
            return os.getpid()

    function = Counted()
    workers = {pid for _ in range(10) for pid in pmap(function, range(40))}
    assert sorted(map(int, function.path.read_text().split())) == sorted(workers)


def test_data_is_not_sent_with_each_task():
    class Spy(ThreadPoolExecutor):
        def submit(self, function, task):
            sent.append(task.pickled is not None)
            return super().submit(function, task)

    sent = []
    with Spy(1) as executor, ProcessMap(1, executor=executor) as pmap:
        for _ in range(5):
            assert pmap(partial(pow, 2), range(9)) == [2**n for n in range(9)]
    assert len(sent) > 10
    assert sum(sent) == 1


def test_a_function_whose_data_changed_is_sent_again(pmap):
    data = [1]
    function = lambda item: item + data[0]  # noqa: E731
    assert pmap(function, [0, 1]) == [1, 2]
    data[0] = 10
    assert pmap(function, [0, 1]) == [10, 11]


def test_an_exception_reaches_the_caller():
    with ProcessMap(2) as pmap, pytest.raises(ZeroDivisionError):
        pmap(lambda item: 1 / item, [1, 0, 2])


def test_a_worker_killed_while_logging_raises_and_the_map_recovers():
    def die(item):
        for _ in range(200):
            logging.getLogger("dying").warning("x" * 100_000)
        os.kill(os.getpid(), signal.SIGKILL)

    logging.getLogger("dying").disabled = True
    with ProcessMap(2) as pmap:
        with pytest.raises(WorkerError, match="worker process died"):
            pmap(die, range(4))
        assert pmap(abs, [-1]) == [1]


@pytest.mark.parametrize("kind", POOLS)
def test_a_users_pool_is_used_and_left_running(kind, caplog):
    def shout(item):
        logging.getLogger("user").warning("item %d", item)
        return -item

    with POOLS[kind]() as pool:
        with ProcessMap(executor=pool) as pmap:
            assert pmap(shout, range(5)) == [0, -1, -2, -3, -4]
        assert list(pool.map(abs, [-1])) == [1]
    assert sorted(caplog.messages) == [f"item {item}" for item in range(5)]


@pytest.mark.parametrize("kind", ["executor", "pool"])
@pytest.mark.parametrize("status", [0, 1])
def test_a_dead_worker_in_a_users_pool_raises(kind, status):
    with POOLS[kind]() as pool, ProcessMap(executor=pool) as pmap, pytest.raises(WorkerError):
        pmap(os._exit, [status])


def test_a_pools_workers_may_retire():
    with SPAWN.Pool(1, maxtasksperchild=2) as pool, ProcessMap(1, executor=pool) as pmap:
        assert pmap(abs, [-1, -2, -3]) == [1, 2, 3]


@pytest.mark.parametrize("kind", [None, "executor", "pool"])
def test_records_arrive_from_a_failing_task_and_with_any_extras(kind, caplog):
    def fail(item):
        logging.getLogger("user").error("giving up", extra={"lock": threading.Lock(), "n": 3})
        raise KeyError(item)

    with (
        POOLS.get(kind, contextlib.nullcontext)() as pool,
        ProcessMap(2, executor=pool) as pmap,
        pytest.raises(KeyError),
    ):
        pmap(fail, [0])
    assert [(record.message, record.n) for record in caplog.records] == [("giving up", 3)]


LOGGING_SCRIPT = """
    import logging, multiprocessing, sys
    from concurrent.futures import ProcessPoolExecutor
    from evoknn.evolution import ProcessMap

    def work(item):
        logging.getLogger("study").debug("hidden %d", item)
        logging.getLogger("study").info("info %d", item)
        logging.getLogger("private").debug("debug %d", item)

    def set_up():
        loggers = [logging.getLogger(name) for name in ("", "study", "private", "evoknn")]
        return [(list(logger.handlers), logger.level, logger.propagate) for logger in loggers]

    if __name__ == "__main__":
        multiprocessing.set_start_method(sys.argv[1])
        logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="root %(message)s")
        private = logging.getLogger("private")
        private.addHandler(logging.StreamHandler(sys.stdout))
        private.setLevel(logging.DEBUG)
        private.propagate = False
        before = set_up()
        with ProcessMap(2, executor=ProcessPoolExecutor(2) if sys.argv[2] else None) as pmap:
            pmap(work, range(3))
            assert set_up() == before
        assert set_up() == before
        assert multiprocessing.get_start_method() == sys.argv[1]
"""


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.parametrize("executor", ["", "the user's"])
def test_each_log_record_reaches_the_parents_handlers_once(run_script, method, executor):
    done = run_script(LOGGING_SCRIPT, method, executor)
    expected = [f"{kind} {item}" for kind in ("debug", "root info") for item in range(3)]
    assert sorted(done.stdout.splitlines()) == expected
    assert done.stderr == ""


def test_a_script_with_no_guard_deaps_creator_and_light_workers(run_script):
    done = run_script("""
        import multiprocessing, sys
        import evoknn
        from deap import base, creator, gp
        from evoknn.distance import DistanceSet
        from evoknn.evolution import ProcessMap

        def heavy():
            return [name for name in ("sklearn", "pandas", "matplotlib") if name in sys.modules]

        print(heavy())
        from evoknn.distance import KMeanFitness  # it reads tables, but workers get only its rows
        creator.create("Fitness", base.Fitness, weights=(1,))
        creator.create("Individual", gp.PrimitiveTree, fitness=creator.Fitness)
        pset = DistanceSet(1, operators=[evoknn.Operator("twice", "2 * {0}")])
        fitness = KMeanFitness([[0], [1], [8], [9]], [0, 0, 1, 1], pset)
        trees = [creator.Individual(pset.parse("twice(x0)"))] * 6
        with ProcessMap(2) as pmap:
            print(pmap(lambda tree: (fitness(tree), heavy()), trees)[-1])
        print(multiprocessing.get_start_method(allow_none=True))
    """)
    assert done.stdout.splitlines() == ["[]", "((1.0,), [])", "None"]
    assert done.stderr == ""


def test_a_daemon_process_works_alone_and_says_so(run_script):
    done = run_script("""
        import multiprocessing
        from evoknn.evolution import ProcessMap

        def nested():
            return ProcessMap(2)(abs, [-1])

        if __name__ == "__main__":
            with multiprocessing.Pool(1) as pool:
                print(pool.apply(nested))
    """)
    assert done.stdout == "[1]\n"
    assert "daemon process" in done.stderr


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_no_worker_outlives_its_parent(how):
    source = (
        "import os, signal, time; from evoknn.evolution import ProcessMap\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "ProcessMap(2)(lambda _: (os.write(1, b'%d\\n' % os.getpid()), time.sleep(100)), [0, 1])"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.send_signal(how)
        parent.wait(30)
    for _ in range(300):
        if any(map(is_running, workers)):
            time.sleep(0.1)
    assert not any(map(is_running, workers))
