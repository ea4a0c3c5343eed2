"""How the phone behaves: its search for a network, its speed, and its status bar."""

from simgap._util.jsontext import Record

_TECHNOLOGY = {"2G": 0.25, "3G": 3.0, "4G": 55.0, "5G": 275.0}
_SIGNAL = {"poor": 0.2, "fair": 0.5, "good": 0.8, "excellent": 1.0}
_BARS = {
    "none": "📵 No Signal",
    "poor": "📶¹ Poor",
    "fair": "📶² Fair",
    "good": "📶³ Good",
    "excellent": "📶⁴ Excellent",
}
_GRADES = (
    (1, "Very Poor", "Connection is very slow. Basic web browsing might be difficult."),
    (5, "Poor", "Connection is slow. Web browsing may be sluggish, streaming difficult."),
    (25, "Fair", "Connection is okay for web browsing and some standard definition streaming."),
    (100, "Good", "Connection is good for most activities, including HD streaming."),
    (float("inf"), "Excellent", "Connection is very fast."),
)


def search(db: Record) -> None:
    """The three `network_` readings change only here. So a line that was resumed stays dead until a tool searches."""
    phone, signals = db["device"], db["surroundings"]["signal_strength"]
    has_sim = sim_status(phone) == "active" and db["surroundings"]["line_active"]
    status, technology = "no_service", "none"
    if has_sim and not phone["airplane_mode"] and phone["active_apn_settings"]["apn_name"] != "broken":
        mode, status = phone["network_mode_preference"], "connected"
        has_5g = mode == "4g_5g_preferred" and signals.get("5G", "none") != "none"
        technology = "5G" if has_5g else "3G" if mode == "3g_only" else "2G" if mode == "2g_only" else "4G"
    phone.update(
        network_connection_status=status,
        network_technology_connected=technology,
        network_signal_strength=signals.get(technology, "none"),
    )


def sim_status(phone: Record) -> str:
    return "missing" if phone["sim_card_missing"] else phone["sim_card_status"]


def data_works(db: Record) -> bool:
    phone, around = db["device"], db["surroundings"]
    has_service = phone["network_signal_strength"] != "none" and phone["network_connection_status"] != "no_service"
    may_roam = not around["is_abroad"] or (phone["roaming_enabled"] and around["roaming_allowed"])
    is_on = phone["data_enabled"] and not phone["airplane_mode"]
    return bool(has_service and may_roam and is_on and not around["mobile_data_usage_exceeded"])


def speed(db: Record) -> float | None:
    """In Mbps. None without data."""
    if not data_works(db):
        return None
    phone = db["device"]
    has_poor_vpn = phone["vpn_connected"] and (phone["vpn_details"] or {}).get("server_performance") == "poor"
    best = _TECHNOLOGY.get(phone["network_technology_connected"], 0) * _SIGNAL[phone["network_signal_strength"]]
    return round(best * ((0.1 if has_poor_vpn else 1.0) * (0.2 if phone["data_saver_mode"] else 1.0)), 2)


def grade(mbps: float) -> tuple[str, str]:
    """Its name, and advice."""
    return next((name, advice) for below, name, advice in _GRADES if mbps < below)


def mms_works(db: Record) -> bool:
    phone = db["device"]
    allowed = phone["app_statuses"].get("messaging", {}).get("permissions", {})
    return bool(
        data_works(db)
        and phone["network_technology_connected"] != "2G"
        and not (phone["wifi_calling_enabled"] and phone["wifi_calling_mms_over_wifi"])
        and phone["active_apn_settings"]["mmsc_url"] is not None
        and allowed.get("sms")
        and allowed.get("storage")
    )


def status_bar(phone: Record) -> str:
    technology = phone["network_technology_connected"]
    if phone["airplane_mode"]:
        icons = ["✈️ Airplane Mode"]
    else:
        icons = [_BARS[phone["network_signal_strength"]], *([technology] if technology != "none" else [])]
        has_data = phone["data_enabled"] and technology != "none"
        icons += (
            ["📱 Data Enabled", *["🔽 Data Saver"] * phone["data_saver_mode"]] if has_data else ["📵 Data Disabled"]
        )
    icons += ["🔒 VPN Connected"] * phone["vpn_connected"]
    return "Status Bar: " + " | ".join([*icons, f"🔋 {phone['battery_level']}%"])
