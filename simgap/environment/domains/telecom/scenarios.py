"""What a task can break before the conversation, and ask about afterwards. Nobody can call these."""

from simgap.environment.database import Tables
from simgap.environment.domains.telecom import carrier, network, phone
from simgap.environment.domains.telecom.records import TODAY
from simgap.environment.tools import check, setup


@setup
def set_user_info(db: Tables, name: str, phone_number: str) -> None:
    db["surroundings"].update(name=name, phone_number=phone_number)


@setup
def set_user_location(db: Tables, abroad: bool) -> None:
    db["surroundings"]["is_abroad"] = abroad


@setup
def simulate_network_search(db: Tables) -> None:
    network.search(db)


@setup
def turn_airplane_mode_on(db: Tables) -> None:
    _set_and_search(db, airplane_mode=True, vpn_connected=False, vpn_details=None)


@setup
def turn_data_off(db: Tables) -> None:
    _set_and_search(db, data_enabled=False)


@setup
def turn_roaming_on(db: Tables) -> None:
    _set_and_search(db, roaming_enabled=True)


@setup
def turn_roaming_off(db: Tables) -> None:
    _set_and_search(db, roaming_enabled=False)


@setup
def turn_data_saver_mode_on(db: Tables) -> None:
    db["device"]["data_saver_mode"] = True


@setup
def unseat_sim_card(db: Tables) -> None:
    _set_and_search(db, sim_card_missing=True)


@setup
def lock_sim_card(db: Tables, mode: str) -> None:
    _set_and_search(db, sim_card_status=f"locked_{mode}")


@setup
def break_apn_settings(db: Tables) -> None:
    db["device"]["active_apn_settings"]["apn_name"] = "broken"
    network.search(db)


@setup
def break_apn_mms_setting(db: Tables) -> None:
    db["device"]["active_apn_settings"]["mmsc_url"] = None


@setup
def set_wifi_calling(db: Tables, enabled: bool, mms_over_wifi: bool | None = None) -> None:
    db["device"]["wifi_calling_enabled"] = enabled
    if mms_over_wifi is not None:
        db["device"]["wifi_calling_mms_over_wifi"] = mms_over_wifi


@setup
def remove_app_permission(db: Tables, app_name: str, permission: str) -> None:
    db["device"]["app_statuses"][app_name]["permissions"][permission.lower()] = False


@setup
def break_vpn(db: Tables) -> None:
    db[phone.VPN_IS_POOR], db["device"]["vpn_connected"] = True, False
    phone.connect_vpn(db)


@setup
def set_data_usage(db: Tables, customer_id: str, line_id: str, data_used_gb: float) -> None:
    carrier.line_of(db, customer_id, line_id)["data_used_gb"] = data_used_gb


@setup
def suspend_line_for_overdue_bill(
    db: Tables, customer_id: str, line_id: str, new_bill_id: str, contract_ended: bool
) -> None:
    line = carrier.line_of(db, customer_id, line_id)
    line.update(status="Suspended", suspension_start_date=TODAY)
    if contract_ended:
        line["contract_end_date"] = "2025-01-31"
    bill = carrier.new_bill(db, customer_id, new_bill_id, "2025-01", "Overdue")
    carrier.charge(bill, f"Charge for line {line_id}", db["plans"][line["plan_id"]]["price_per_month"])


@check
def assert_service_status(db: Tables, expected_status: str) -> bool:
    return bool(db["device"]["network_connection_status"] == expected_status)


@check
def assert_mobile_data_status(db: Tables, expected_status: bool) -> bool:
    return network.data_works(db) == expected_status


@check
def assert_can_send_mms(db: Tables, expected_status: bool) -> bool:
    return network.mms_works(db) == expected_status


@check
def assert_internet_speed(db: Tables, expected_speed: float, expected_desc: str | None = None) -> bool:
    mbps = network.speed(db)
    grade = "No Connection" if mbps is None else network.grade(mbps)[0]
    return (mbps or 0) >= expected_speed and (expected_desc or grade).lower() == grade.lower()


@check
def assert_data_refueling_amount(db: Tables, customer_id: str, line_id: str, expected_amount: float) -> bool:
    return bool(abs(carrier.line_of(db, customer_id, line_id)["data_refueling_gb"] - expected_amount) < 1e-6)


@check
def assert_no_overdue_bill(db: Tables, overdue_bill_id: str) -> bool:
    return overdue_bill_id not in db["bills"] or db["bills"][overdue_bill_id]["status"] == "Paid"


def _set_and_search(db: Tables, **settings: object) -> None:
    db["device"].update(settings)
    network.search(db)
