"""A data folder of each database revision, from a dump of a node that was killed with work in hand.

Job 1 is delivered and has a reading; 2's results are pending; 3 was skipped; 4 is queued.
"""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

from tests.support.images import radiograph, save

DUMPS = sorted(Path(__file__).parent.glob("database_*.sql"))
TIMES = {"jobs": ("received_at", "pixels_since"), "audit": ("at",)}


def write(folder, dump):
    folder.mkdir()
    with closing(sqlite3.connect(folder / "node.sqlite")) as database, database:
        database.executescript(dump.read_text())
        age = time.time() - database.execute("SELECT max(received_at) FROM jobs").fetchone()[0]
        for table, columns in TIMES.items():  # or retention would delete it all
            database.execute(f"UPDATE {table} SET {', '.join(f'{one} = {one} + {age}' for one in columns)}")
        files = database.execute(
            "SELECT file, study_uid, sop_instance_uid, '1.2.840.10008.5.1.4.1.1.1' FROM jobs WHERE file IS NOT NULL "
            "UNION SELECT file, study_uid, sop_instance_uid, sop_class_uid FROM results"
        ).fetchall()
    for name, study, instance, sop_class in files:
        (shard := folder / "spool" / name[0]).mkdir(parents=True, exist_ok=True)
        save(radiograph(StudyInstanceUID=study, SOPInstanceUID=instance, SOPClassUID=sop_class), shard / name)
    return folder
