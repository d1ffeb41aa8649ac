import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select

from triagebot.store.database import Database
from triagebot.store.leases import LeaseLost, claim, free_leases
from triagebot.store.tables import RecurringTask

HOUR = 3600


def add(database, count=1):
    with database.write() as session:
        session.add_all(RecurringTask(name=str(number)) for number in range(count))


def take(database, owner="one", seconds=HOUR):
    return claim(
        database,
        RecurringTask,
        select(RecurringTask.id).where(RecurringTask.cursor.is_(None)).order_by(RecurringTask.id),
        owner,
        seconds,
    )


def test_each_row_is_worked_on_once_by_instances_that_race(database, url):
    def work(owner):
        done = []
        with closing(Database(url)) as own:
            while lease := take(own, owner):
                with lease.commit() as (_, task):
                    task.cursor = 1
                lease.release()
                done.append(task.id)
        return done

    add(database, 60)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(id for ids in pool.map(work, "abcd") for id in ids) == list(range(1, 61))


def test_an_instance_whose_lease_was_taken_over_can_write_nothing(database):
    add(database)
    late = take(database, seconds=0)
    current = take(database, "other")
    with pytest.raises(LeaseLost), late.commit() as (_, task):
        task.note = "late"
    late.release()
    assert take(database) is None and current.row.attempts == 2


def test_a_renewed_lease_is_kept(database):
    add(database)
    lease = take(database, seconds=0)
    type(lease)(database, lease.row, HOUR).renew()
    assert take(database, "other") is None


def test_a_released_row_comes_back_when_it_is_due(database):
    add(database)
    take(database).release()
    take(database).release(delay=HOUR)
    with database.read() as session:
        assert session.scalar(select(RecurringTask.due_at)) > time.time()
    assert take(database) is None


def test_only_a_dead_owners_leases_are_freed(database):
    add(database, 2)
    dead, _ = take(database, "dead"), take(database, "dead-not")
    free_leases(database, "dead")
    assert (take(database).row.id, take(database)) == (dead.row.id, None)
