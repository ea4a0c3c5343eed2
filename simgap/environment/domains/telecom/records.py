"""Telecom's records as its tools print them. Upstream's files are TOML lists, and leave defaults out."""

import datetime
from datetime import date

from msgspec import Struct, field

TODAY = "2025-02-25"


class Plan(Struct):
    plan_id: str
    name: str
    data_limit_gb: float
    price_per_month: float
    data_refueling_price_per_gb: float


class Address(Struct):
    street: str
    city: str
    state: str
    zip_code: str


class PaymentMethod(Struct):
    method_type: str
    account_number_last_4: str
    expiration_date: str


class Customer(Struct):
    customer_id: str
    full_name: str
    date_of_birth: date
    email: str
    phone_number: str
    address: Address
    account_status: str = "Pending Verification"
    payment_methods: list[PaymentMethod] = []
    line_ids: list[str] = []
    bill_ids: list[str] = []
    created_at: datetime.datetime = datetime.datetime.fromisoformat(TODAY)
    last_extension_date: date | None = None
    goodwill_credit_used_this_year: float = 0.0


class Line(Struct, kw_only=True):
    line_id: str
    phone_number: str
    status: str = "Pending Activation"
    plan_id: str
    device_id: str | None = None
    data_used_gb: float = 0.0
    data_refueling_gb: float = 0.0
    roaming_enabled: bool = False
    contract_end_date: date | None = None
    last_plan_change_date: date | None = None
    last_sim_replacement_date: date | None = None
    suspension_start_date: date | None = None


class LineItem(Struct):
    description: str
    amount: float
    date: datetime.date
    item_type: str


class Bill(Struct):
    bill_id: str
    customer_id: str
    period_start: date
    period_end: date
    issue_date: date
    total_due: float
    due_date: date
    line_items: list[LineItem] = []
    status: str = "Draft"


class Device(Struct, kw_only=True):
    device_id: str
    device_type: str
    model: str
    imei: str | None = None
    is_esim_capable: bool
    activated: bool = False
    activation_date: datetime.datetime | None = None
    last_esim_transfer_date: datetime.datetime | None = None


class ApnSettings(Struct):
    apn_name: str = "internet"
    reset_at_reboot: bool = False
    mms_apn: str | None = "mms"
    mmsc_url: str | None = "http://mms.carrier.com/mms/wapenc"
    mms_proxy: str | None = None
    mms_port: int | None = None


class Permissions(Struct):
    sms: bool = False
    storage: bool = False
    phone: bool = False
    network: bool = False


class App(Struct):
    app_name: str
    permissions: Permissions = field(default_factory=Permissions)


def _apps() -> dict[str, App]:
    messaging, browser = Permissions(sms=True, storage=True, phone=True), Permissions(storage=True, network=True)
    return {"messaging": App("messaging", messaging), "browser": App("browser", browser)}


class Phone(Struct):
    sim_card_status: str = "active"
    sim_card_missing: bool = False
    airplane_mode: bool = False
    network_signal_strength: str = "good"
    network_technology_connected: str = "5G"
    network_connection_status: str = "connected"
    battery_level: int = 80
    data_enabled: bool = True
    roaming_enabled: bool = False
    network_mode_preference: str = "4g_5g_preferred"
    active_apn_settings: ApnSettings = field(default_factory=ApnSettings)
    wifi_enabled: bool = False
    wifi_connected: bool = False
    wifi_ssid: str | None = None
    wifi_signal_strength: str = "none"
    wifi_calling_enabled: bool = False
    wifi_calling_mms_over_wifi: bool = False
    data_saver_mode: bool = False
    vpn_enabled_setting: bool = False
    vpn_connected: bool = False
    vpn_details: dict[str, str | None] | None = None
    app_statuses: dict[str, App] = field(default_factory=_apps)


class PaymentRequest(Struct):
    bill_id: str
    amount_due: float
    paid: bool = False


class Surroundings(Struct):
    name: str | None = None
    phone_number: str | None = None
    is_abroad: bool = False
    roaming_allowed: bool = False
    signal_strength: dict[str, str] = field(
        default_factory=lambda: {"2G": "poor", "3G": "fair", "4G": "good", "5G": "excellent"}
    )
    mobile_data_usage_exceeded: bool = False
    line_active: bool = True
    payment_request: PaymentRequest | None = None


SHAPES: dict[str, type[Struct]] = {
    "plans": Plan,
    "customers": Customer,
    "lines": Line,
    "bills": Bill,
    "devices": Device,
}
CUSTOMERS_SHAPES: dict[str, type[Struct]] = {"device": Phone, "surroundings": Surroundings}
