"""Every mart: its contract, and what computes its rows."""

from collections.abc import Callable, Iterable

from schemas.marts.behaviour import Fidelity, Interventions, SelfReports, Style, Usi, UsiFeatures
from schemas.marts.calibration import Calibration, CalibrationLevels, CorrectedSuccess
from schemas.marts.capability import Capability, CapabilitySweep, CapabilityTrends
from schemas.marts.disparities import Disparities, DisparityTests, PersonaDisparities
from schemas.marts.errors import ErrorSources, ErrorTypes, LabelAgreement, LabelConfusion
from schemas.marts.operations import Cost, DataQuality, History
from schemas.marts.robustness import Rankings, Robustness, SimulatorPairs
from schemas.marts.success import Difficulty, PassHatK, Success
from schemas.table import Table
from simgap.marts import (
    calibration,
    capability,
    corrected_success,
    cost,
    data_quality,
    difficulty,
    disparities,
    disparity_tests,
    errors,
    fidelity,
    history,
    interventions,
    label_agreement,
    pass_hat_k,
    personas,
    rankings,
    robustness,
    self_reports,
    style,
    success,
    sweep,
    usi,
)
from simgap.marts.facts import Facts, Row

MARTS: dict[type[Table], Callable[[Facts], Iterable[Row]]] = {
    Success: success.rows,
    PassHatK: pass_hat_k.rows,
    Difficulty: difficulty.rows,
    Robustness: robustness.rows,
    SimulatorPairs: robustness.pair_rows,
    Rankings: rankings.rows,
    Calibration: calibration.rows,
    CalibrationLevels: calibration.level_rows,
    CorrectedSuccess: corrected_success.rows,
    Disparities: disparities.rows,
    DisparityTests: disparity_tests.rows,
    PersonaDisparities: personas.rows,
    Capability: capability.rows,
    CapabilityTrends: capability.trend_rows,
    CapabilitySweep: sweep.rows,
    ErrorTypes: errors.type_rows,
    ErrorSources: errors.source_rows,
    LabelAgreement: label_agreement.rows,
    LabelConfusion: label_agreement.confusion_rows,
    Style: style.rows,
    Usi: usi.rows,
    UsiFeatures: usi.feature_rows,
    SelfReports: self_reports.rows,
    Fidelity: fidelity.rows,
    Interventions: interventions.rows,
    Cost: cost.rows,
    History: history.rows,
    DataQuality: data_quality.rows,
}
