/* What the loops are doing, looked at from another thread: see ../../stopwatch.py.
 *
 * To read a clock for each pair would cost as much as the pair. The loops only store a byte.
 */
#include "native.h"

#include <pthread.h>
#include <time.h>

/* To wake a thread is dear on a virtual machine, so a longer task is looked at less often. */
#define SHORTEST_NANOSECONDS 5000000
#define LONGEST_NANOSECONDS 100000000
#define SHARE_OF_ELAPSED 16

_Atomic uint8_t activity;
static _Atomic uint64_t nanoseconds[ACTIVITY_COUNT];
/* A thread samples until this is no longer what it was started with. */
static _Atomic uintptr_t turn;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void *sample(void *own_turn) {
    for (uint64_t began = now(), last = began;;) {
        uint64_t interval = SHORTEST_NANOSECONDS + (last - began) / SHARE_OF_ELAPSED;
        nanosleep(&(struct timespec){.tv_nsec = (long)Py_MIN(interval, LONGEST_NANOSECONDS)}, NULL);
        if (turn != (uintptr_t)own_turn) return NULL;
        uint64_t time = now();
        nanoseconds[activity] += time - last;
        last = time;
    }
}

PyObject *set_sampling(PyObject *Py_UNUSED(module), PyObject *wanted) {
    pthread_t thread;
    uintptr_t own_turn = ++turn;
    /* With no thread to be had, the task still runs. */
    if (wanted == Py_True && !pthread_create(&thread, NULL, sample, (void *)own_turn))
        pthread_detach(thread);
    Py_RETURN_NONE;
}

PyObject *take_sampled(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored)) {
    return Py_BuildValue("dd", (double)atomic_exchange(&nanoseconds[SHUFFLING], 0) / 1e9,
                         (double)atomic_exchange(&nanoseconds[WRITING], 0) / 1e9);
}
