/* Links each row of config/measurements.h to the hooks in its folder. */
#include "state/measurement.h"

#define DECLARE(name, folder, word, help) extern const struct measurement folder##_measurement;
MEASUREMENTS(DECLARE)

const struct measurement nothing_measurement = {0};

#define AS_ADDRESS(name, folder, word, help) &folder##_measurement,
const struct measurement *const measurements[MEASUREMENT_COUNT] = {MEASUREMENTS(AS_ADDRESS)};

uint32_t recorded_roles[2];
