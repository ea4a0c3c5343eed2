"""The customer's tools, which work on their phone. What they answer is the reference's, to the character."""

from typing import Annotated, Literal, get_args

from msgspec import to_builtins
from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict

from simgap._util.jsontext import Record
from simgap.environment.database import Tables
from simgap.environment.domains.telecom import network
from simgap.environment.domains.telecom.records import ApnSettings
from simgap.environment.tools import tool

Mode = Literal["4g_5g_preferred", "4g_only", "3g_only", "2g_only"]
AppName = Annotated[str, "The app's name, in lower case."]
# In `db`, once a task has made every VPN connection slow.
VPN_IS_POOR = "vpn_is_poor"

reads, writes = tool(side="user"), tool(side="user", writes=True)


@with_config(ConfigDict(extra="forbid"))
class Apn(TypedDict, total=False):
    apn_name: Literal["internet", "broken"]
    reset_at_reboot: bool
    mms_apn: str | None
    mmsc_url: str | None
    mms_proxy: str | None
    mms_port: int | None


_APN = TypeAdapter(Apn)


@reads
def check_status_bar(db: Tables) -> str:
    """Look at the icons at the top of the screen."""
    return network.status_bar(db["device"])


@reads
def check_network_status(db: Tables) -> str:
    """Look at the phone's connections and their switches."""
    phone = db["device"]
    readings = {
        "Airplane Mode": _on(phone["airplane_mode"]),
        "SIM Card Status": network.sim_status(phone),
        "Cellular Connection": phone["network_connection_status"],
        "Cellular Signal": phone["network_signal_strength"],
        "Cellular Network Type": phone["network_technology_connected"],
        "Mobile Data Enabled": "Yes" if phone["data_enabled"] else "No",
        "Data Roaming Enabled": "Yes" if phone["roaming_enabled"] else "No",
        "Wi-Fi Radio": _on(phone["wifi_enabled"]),
        "Wi-Fi Connected": "No",
    }
    return "\n".join(f"{name}: {value}" for name, value in readings.items())


@reads
def check_network_mode_preference(db: Tables) -> str:
    """See which kinds of network the phone may use."""
    return "Network Mode Preference: " + db["device"]["network_mode_preference"]  # type: ignore[no-any-return]


@reads
def run_speed_test(db: Tables) -> str:
    """Measure the speed of the internet connection."""
    if (mbps := network.speed(db)) is None:
        return "Speed test failed: No Connection."
    return "Speed Test Result: {:.2f} Mbps ({}). {}".format(mbps, *network.grade(mbps))


@reads
def check_sim_status(db: Tables) -> str:
    """See whether the SIM card works."""
    status = network.sim_status(db["device"])
    known = {"missing": "No SIM card detected in the phone.", "active": "Your SIM card is active and working."}
    return known.get(status, f"The SIM card is locked with a {status.removeprefix('locked_').upper()} code.")


@reads
def check_data_restriction_status(db: Tables) -> str:
    """See whether Data Saver is on."""
    return "Data Saver mode is " + ("ON (limits data usage)." if db["device"]["data_saver_mode"] else "OFF.")


@reads
def check_apn_settings(db: Tables) -> str:
    """See the settings by which the phone reaches the carrier's data network."""
    apn = db["device"]["active_apn_settings"]
    return (
        f"Current APN Name: {apn['apn_name']}\nMMSC URL (for picture messages): {apn['mmsc_url'] or 'Not Set'}\n"
        "(These are technical settings, usually best left unchanged.)"
    )


@reads
def check_wifi_status(db: Tables) -> str:
    """See whether Wi-Fi is on and connected."""
    return "Wi-Fi is ON but not connected to any network." if db["device"]["wifi_enabled"] else "Wi-Fi is turned OFF."


@reads
def check_wifi_calling_status(db: Tables) -> str:
    """See whether Wi-Fi Calling is on."""
    return f"Wi-Fi Calling is currently turned {_on(db['device']['wifi_calling_enabled'])}."


@reads
def check_vpn_status(db: Tables) -> str:
    """See whether a VPN is connected."""
    if not db["device"]["vpn_connected"]:
        return "VPN is turned OFF."
    vpn = db["device"]["vpn_details"]
    server, level = {name: vpn[name] for name in ("server_address", "protocol")}, vpn["server_performance"]
    details = f"{str(server)[:-1]}, 'server_performance': <PerformanceLevel.{level.upper()}: '{level}'>}}"
    return f"VPN is ON and connected. Details: {details}"


@reads
def check_installed_apps(db: Tables) -> str:
    """List the phone's apps."""
    return f"The following apps are installed on the phone: {', '.join(db['device']['app_statuses'])}"


@reads
def check_app_status(db: Tables, app_name: AppName) -> str:
    """See an app's details."""
    if (granted := _granted(db, app_name)) is None:
        return f"App '{app_name}' not found on this phone."
    return f"Status for App: {app_name}\n - Permissions Granted:" + "".join(f"\n   - {name}" for name in granted)


@reads
def check_app_permissions(db: Tables, app_name: AppName) -> str:
    """See what an app is allowed to use."""
    if (granted := _granted(db, app_name)) is None:
        return f"App '{app_name}' not found on this phone."
    return f"App '{app_name}' has permission for: {', '.join(granted)}."


@reads
def can_send_mms(db: Tables) -> str:
    """Try whether a picture message can be sent."""
    return f"Your messaging app {'can' if network.mms_works(db) else 'cannot'} send MMS messages."


@reads
def check_payment_request(db: Tables) -> str:
    """See whether the carrier has asked you to pay a bill."""
    if request := db["surroundings"]["payment_request"]:
        return f"You have a payment request for bill {request['bill_id']} of {request['amount_due']} USD."
    return "No payment request has been made."


@writes
def toggle_airplane_mode(db: Tables) -> str:
    """Switch Airplane Mode on or off."""
    if not db["device"]["airplane_mode"]:
        db["device"].update(vpn_connected=False, vpn_details=None)
    return _toggled(db, "airplane_mode", "Airplane Mode", searches=True)


@writes
def toggle_data(db: Tables) -> str:
    """Switch mobile data on or off."""
    return _toggled(db, "data_enabled", "Mobile Data", searches=True)


@writes
def toggle_roaming(db: Tables) -> str:
    """Switch data roaming on or off."""
    return _toggled(db, "roaming_enabled", "Data Roaming", searches=True)


@writes
def toggle_data_saver_mode(db: Tables) -> str:
    """Switch Data Saver on or off."""
    return _toggled(db, "data_saver_mode", "Data Saver Mode")


@writes
def toggle_wifi_calling(db: Tables) -> str:
    """Switch Wi-Fi Calling on or off."""
    return _toggled(db, "wifi_calling_enabled", "Wi-Fi Calling")


@writes
def toggle_wifi(db: Tables) -> str:
    """Switch Wi-Fi on or off."""
    if db["device"]["airplane_mode"]:
        return _with_bar(db, "Cannot change Wi-Fi settings while Airplane Mode is ON.")
    return _toggled(db, "wifi_enabled", "Wi-Fi")


@writes
def set_network_mode_preference(db: Tables, mode: Annotated[Mode, "The kinds of network to use."]) -> str:
    """Choose which kinds of network the phone may use."""
    # The reference stores whatever is not text, and only then fails.
    if mode in get_args(Mode) or not isinstance(mode, str):
        db["device"]["network_mode_preference"] = mode
        network.search(db)
    if mode is None or (isinstance(mode, str) and mode not in get_args(Mode)):
        choices = f"Please use one of: {', '.join(get_args(Mode))}"
        return _with_bar(db, f"Failed to set network mode: '{mode}' is not a valid option. {choices}")
    return _with_bar(db, "Preferred Network Mode set to: " + mode)


@writes
def reseat_sim_card(db: Tables) -> str:
    """Take the SIM card out and put it back."""
    db["device"]["sim_card_missing"] = False
    return _with_bar(db, "SIM card re-seated successfully.", searches=True)


@writes
def set_apn_settings(db: Tables, apn_settings: Annotated[Apn, "Those left out get their defaults."]) -> str:
    """Enter the settings by which the phone reaches the carrier's data network."""
    apn = db["device"]["active_apn_settings"] = to_builtins(ApnSettings(**_APN.validate_python(apn_settings)))
    return _with_bar(db, f"APN settings set to: {apn['apn_name']}", searches=True)


@writes
def reset_apn_settings(db: Tables) -> str:
    """Have the APN settings go back to their defaults at the next restart."""
    db["device"]["active_apn_settings"]["reset_at_reboot"] = True
    return _with_bar(db, "APN settings will reset at reboot.", searches=True)


@writes
def reboot_device(db: Tables) -> str:
    """Restart the phone."""
    if resets := db["device"]["active_apn_settings"]["reset_at_reboot"]:
        db["device"]["active_apn_settings"] = to_builtins(ApnSettings())
    return _with_bar(db, "Resetting APN settings...\n" * resets + "Restarting network services...", searches=True)


@writes
def connect_vpn(db: Tables) -> str:
    """Connect to your VPN."""
    if db["device"]["vpn_connected"]:
        return "VPN already connected."
    level = "poor" if db.get(VPN_IS_POOR) else "excellent"
    details = {"server_address": "192.168.1.1", "protocol": "OpenVPN", "server_performance": level}
    db["device"].update(vpn_connected=True, vpn_details=details)
    return _with_bar(db, "VPN connected successfully.")


@writes
def disconnect_vpn(db: Tables) -> str:
    """Disconnect from the VPN."""
    said = (
        "VPN disconnected successfully." if db["device"]["vpn_connected"] else "No active VPN connection to disconnect."
    )
    db["device"].update(vpn_connected=False, vpn_details=None)
    return _with_bar(db, said)


@writes
def grant_app_permission(db: Tables, app_name: AppName, permission: Annotated[str, "Such as sms or storage."]) -> str:
    """Allow an app to use something."""
    app, permission = db["device"]["app_statuses"].get(app_name), permission.lower()
    if app is None:
        return _with_bar(db, f"Error. App '{app_name}' not found. Cannot grant permission.")
    if permission not in app["permissions"]:
        known = f"available permissions: {list(app['permissions'])}"
        return _with_bar(db, f"Error. Permission '{permission}' not tracked for app '{app_name}', {known}")
    app["permissions"][permission] = True
    return _with_bar(db, f"Success. Permission '{permission}' granted to app '{app_name}'.")


@writes
def make_payment(db: Tables) -> str:
    """Pay the bill that the carrier has asked you to."""
    if not (request := db["surroundings"]["payment_request"]):
        return "You do not have a payment request."
    request["paid"] = True
    return f"Payment of {request['amount_due']} USD has been made for bill {request['bill_id']}."


def _on(is_on: bool) -> str:
    return "ON" if is_on else "OFF"


def _granted(db: Record, app_name: str) -> list[str] | None:
    app = db["device"]["app_statuses"].get(app_name)
    return None if app is None else [name for name, is_granted in app["permissions"].items() if is_granted]


def _toggled(db: Record, field: str, title: str, searches: bool = False) -> str:
    db["device"][field] = is_on = not db["device"][field]
    return _with_bar(db, f"{title} is now {_on(is_on)}.", searches)


def _with_bar(db: Record, text: str, searches: bool = False) -> str:
    if searches:
        network.search(db)
    return f"{text}\n{network.status_bar(db['device'])}"
