import json

from simgap.collect.tool_forms import arguments_of, form_of
from tests.support import shared


def test_a_form_keeps_the_spelling_hints_and_defaults_of_its_schema():
    tools = json.loads(shared("benchmarks", "tau2-telecom", "user_tools.json").read_text())
    tools = {tool["function"]["name"]: tool for tool in tools}
    labels = [form_of(tools[name])["label"] for name in ("reseat_sim_card", "toggle_wifi_calling", "can_send_mms")]
    assert labels == ["Reseat SIM card", "Toggle Wi-Fi calling", "Can send MMS"]
    assert "lowercase" in form_of(tools["grant_app_permission"])["fields"][1]["about"]
    name = form_of(apn := tools["set_apn_settings"])["fields"][0]
    assert (name["label"], name["required"]) == ("APN name", False) and name["about"].endswith("empty: internet")
    assert arguments_of(apn, {}) == {"apn_settings": {}}
    assert arguments_of(apn, {"apn_settings.mms_port": "80"}) == {"apn_settings": {"mms_port": 80}}
