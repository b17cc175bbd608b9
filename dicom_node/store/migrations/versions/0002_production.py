"""Backfill, storage commitment, a candidate model's opinions, and finding leases by their holder."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.add_column("jobs", sa.Column("backfill", sa.Text()))
    op.add_column("deliveries", sa.Column("transaction_uid", sa.Text()))
    op.add_column("deliveries", sa.Column("asks", sa.Integer(), nullable=False, server_default="0"))
    leased = sa.text("lease IS NOT NULL")
    for table in ("jobs", "deliveries"):
        op.create_index(f"ix_{table}_lease", table, ["lease"], sqlite_where=leased, postgresql_where=leased)
    op.create_table(
        "backfills",
        sa.Column("study_uid", sa.Text(), primary_key=True),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("done", sa.Boolean(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_index("ix_backfills_at", "backfills", ["at"])
    op.create_table(
        "opinions",
        sa.Column("job_id", ID, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("summary", sa.JSON(none_as_null=True)),
        sa.Column("at", sa.Double(), nullable=False),
    )
