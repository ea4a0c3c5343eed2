from prefect import flow

from simgap.findings.summary import Summary
from simgap.workspace import Workspace
from tasks.aggregate import aggregate
from tasks.attribute import attribute
from tasks.check import check
from tasks.draft import drafting
from tasks.grade import grade
from tasks.publish import publish, report


@flow(name="simgap-build", persist_result=False)
def build(workspace: Workspace) -> Summary:
    """Turn everything in the store into a published warehouse, and its report."""
    with drafting(workspace) as draft:
        graded = grade(draft)
        attributed = attribute(draft, graded)
        aggregate(draft, attributed)
        check(draft)
        summary = publish(draft)
        report(workspace)
        return summary
