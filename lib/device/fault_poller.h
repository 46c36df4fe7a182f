/* A kernel that faults ends all work of its process on that GPU, and sets no flag. Only the driver
 * can tell, and asking it may wait for a stream. So a thread of its own asks. */
#ifndef TUTTI_DEVICE_FAULT_POLLER_H
#define TUTTI_DEVICE_FAULT_POLLER_H

/* Starts a thread that checks the device, unless one has done so lately. It never waits. */
void fault_poller_ask(int device, double time);

/* Returns the device's fault, or NULL if none has been found. */
const char *fault_poller_report(int device);

/* Starts no more threads, and waits up to `seconds` for those that run. */
void fault_poller_stop(double seconds);

#endif
