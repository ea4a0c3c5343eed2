"""τ² telecom. The agent works on the carrier's tables, and the customer on a phone."""

from collections.abc import Sequence

from simgap.environment.domain import DomainFacts
from simgap.environment.domains import common
from simgap.environment.domains.telecom import carrier, phone, policy, scenarios
from simgap.environment.domains.telecom.records import CUSTOMERS_SHAPES, SHAPES
from simgap.environment.policy import rules_in
from simgap.environment.tau2_domain import Tau2Domain
from simgap.environment.tools import functions_in
from simgap.episode import Message, Task, exchanges


def leaked_vpn(task: Task, messages: Sequence[Message]) -> str | None:
    """Once upstream's `break_vpn` has run, every later VPN connection in that process is poor, in any task."""
    connected = any(call.name == phone.connect_vpn.name and result for _, call, result in exchanges(messages))
    if connected and all(action.func_name != scenarios.break_vpn.name for action in task.initialization_actions):
        return (
            "leaked_vpn: connected a VPN in a task that did not break it. Upstream's verdict then depends on what ran "
            "before in its process; ours is that of the episode run alone"
        )
    return None


TAU2 = Tau2Domain(
    (
        common.transfer_to_human_agents,
        *(one for module in (carrier, phone, scenarios) for one in functions_in(module)),
        *rules_in(policy),
    ),
    DomainFacts(
        customer_table="customers",
        record_arguments={"customer_id": "customers"},
        customer_field="customer_id",
        identifying_tools=carrier.LOOK_UPS,
        authenticating_tools=carrier.LOOK_UPS,
        confirmed_tools=(carrier.refuel_data.name,),
        request_words=policy.REQUEST_WORDS,
        unrequested_tools=("refuel_data", "enable_roaming", "resume_line", "send_payment_request"),
        amount_of=policy.amount_of,
        verdict_doubt=leaked_vpn,
    ),
    SHAPES,
    CUSTOMERS_SHAPES,
    after_call=carrier.bring_phone_in_step,
)
