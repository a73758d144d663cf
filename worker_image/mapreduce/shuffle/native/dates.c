/* Dates and datetimes, as sort keys and as values. */
#include "native.h"

#include <datetime.h>

enum { LATER_FOLD = 1, IN_UTC = 2 };

int dates_import(void) {
    PyDateTime_IMPORT;
    return PyDateTimeAPI ? 0 : -1;
}

static int64_t ordinal(PyObject *date) {
    static const int DAYS_BEFORE[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    int year = PyDateTime_GET_YEAR(date), month = PyDateTime_GET_MONTH(date);
    int februaries = year - (month <= 2);
    int leap_days = februaries / 4 - februaries / 100 + februaries / 400;
    return (year - 1) * 365 + leap_days + DAYS_BEFORE[month - 1] + PyDateTime_GET_DAY(date);
}

static int64_t microseconds(int64_t days, int64_t seconds, int64_t rest) {
    return (days * 86400 + seconds) * 1000000 + rest;
}

int put_date_key(Bytes *out, PyObject *date) {
    if (bytes_put_byte(out, KEY_DATE) < 0) return -1;
    return bytes_put_big_endian(out, (uint64_t)ordinal(date), 4);
}

int put_datetime_key(Bytes *out, PyObject *moment) {
    int minutes = PyDateTime_DATE_GET_HOUR(moment) * 60 + PyDateTime_DATE_GET_MINUTE(moment);
    int seconds = minutes * 60 + PyDateTime_DATE_GET_SECOND(moment);
    int64_t instant =
        microseconds(ordinal(moment), seconds, PyDateTime_DATE_GET_MICROSECOND(moment));
    bool aware = PyDateTime_DATE_GET_TZINFO(moment) != Py_None;
    if (!is_naive_or_utc(moment)) {
        PyObject *offset = PyObject_CallMethod(moment, "utcoffset", NULL);
        if (!offset) return -1;
        if ((aware = offset != Py_None))
            instant -= microseconds(PyDateTime_DELTA_GET_DAYS(offset),
                                    PyDateTime_DELTA_GET_SECONDS(offset),
                                    PyDateTime_DELTA_GET_MICROSECONDS(offset));
        Py_DECREF(offset);
    }
    if (bytes_put_byte(out, aware ? KEY_AWARE : KEY_NAIVE) < 0) return -1;
    return bytes_put_big_endian(out, (uint64_t)instant, 8);
}

bool is_naive_or_utc(PyObject *moment) {
    PyObject *zone = PyDateTime_DATE_GET_TZINFO(moment);
    return zone == Py_None || zone == PyDateTime_TimeZone_UTC;
}

static int put_day(Bytes *out, uint8_t tag, PyObject *date) {
    int year = PyDateTime_GET_YEAR(date);
    uint8_t encoded[] = {tag, (uint8_t)year, (uint8_t)(year >> 8), PyDateTime_GET_MONTH(date),
                         PyDateTime_GET_DAY(date)};
    return bytes_put(out, encoded, sizeof encoded);
}

int put_date_value(Bytes *out, PyObject *date) { return put_day(out, VALUE_DATE, date); }

int put_datetime_value(Bytes *out, PyObject *moment) {
    uint8_t flags = (PyDateTime_DATE_GET_FOLD(moment) ? LATER_FOLD : 0) |
                    (PyDateTime_DATE_GET_TZINFO(moment) != Py_None ? IN_UTC : 0);
    uint8_t time[8] = {PyDateTime_DATE_GET_HOUR(moment), PyDateTime_DATE_GET_MINUTE(moment),
                       PyDateTime_DATE_GET_SECOND(moment), [7] = flags};
    int32_t microsecond = PyDateTime_DATE_GET_MICROSECOND(moment);
    memcpy(time + 3, &microsecond, sizeof microsecond);
    return put_day(out, VALUE_DATETIME, moment) < 0 ? -1 : bytes_put(out, time, sizeof time);
}

PyObject *read_date_value(Source *source) {
    const uint8_t *at = source_take(source, 4);
    return at ? PyDate_FromDate(at[0] | at[1] << 8, at[2], at[3]) : NULL;
}

PyObject *read_datetime_value(Source *source) {
    const uint8_t *at = source_take(source, 12);
    if (!at) return NULL;
    int32_t microsecond;
    memcpy(&microsecond, at + 7, sizeof microsecond);
    return PyDateTimeAPI->DateTime_FromDateAndTimeAndFold(
        at[0] | at[1] << 8, at[2], at[3], at[4], at[5], at[6], microsecond,
        at[11] & IN_UTC ? PyDateTime_TimeZone_UTC : Py_None, at[11] & LATER_FOLD,
        PyDateTimeAPI->DateTimeType);
}
