/* A greenhouse controller: averages its temperature sensors and drives the vent. */
#include <stdio.h>
#include <stdlib.h>

#define SENSOR_COUNT 4
#define VENT_OPENS_AT 26.0

struct calibration {
    double gain;
    double offset;
};

struct sensor {
    int id; /* as printed on the wiring plan */
    const char *place;
    int online;
    struct calibration *cal;
};

static struct sensor sensors[SENSOR_COUNT];

static void install_sensor(int slot, const char *place, double offset)
{
    struct calibration *cal = malloc(sizeof *cal);
    if (!cal)
        exit(EXIT_FAILURE);
    *cal = (struct calibration){ .gain = 0.05, .offset = offset };
    sensors[slot] = (struct sensor){ .id = slot + 1, .place = place, .online = 1, .cal = cal };
}

static void retire_sensor(struct sensor *faulty)
{
    printf("sensor %d (%s) stopped answering\n", faulty->id, faulty->place);
    faulty->online = 0;
    free(sensors[faulty->id].cal);
    sensors[faulty->id].cal = NULL;
}

/* Stands in for the ADC. A negative reading means that the sensor did not answer. */
static int read_raw(const struct sensor *sensor, int minute)
{
    if (sensor->id == 2 && minute >= 3)
        return -1;
    return 490 + 12 * minute + 5 * sensor->id;
}

static double to_celsius(const struct calibration *cal, int raw)
{
    return raw * cal->gain + cal->offset;
}

static double average_temperature(int minute)
{
    double sum = 0;
    int count = 0;
    for (int slot = 0; slot < SENSOR_COUNT; slot++) {
        struct sensor *sensor = &sensors[slot];
        if (!sensor->online)
            continue;
        int raw = read_raw(sensor, minute);
        if (raw < 0) {
            retire_sensor(sensor);
            continue;
        }
        sum += to_celsius(sensor->cal, raw);
        count++;
    }
    return sum / count;
}

int main(void)
{
    install_sensor(0, "door", -0.4);
    install_sensor(1, "roof", 0.2);
    install_sensor(2, "seedlings", 0.0);
    install_sensor(3, "tomatoes", -0.1);

    for (int minute = 0; minute < 6; minute++) {
        double celsius = average_temperature(minute);
        printf("minute %d: %.1f C, vent %s\n", minute, celsius, celsius > VENT_OPENS_AT ? "open" : "shut");
    }
    return 0;
}
