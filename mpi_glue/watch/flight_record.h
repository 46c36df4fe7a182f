/* Writes this rank's flight record while the job is stalled, since it may then be killed. */
#ifndef TUTTI_WATCH_FLIGHT_RECORD_H
#define TUTTI_WATCH_FLIGHT_RECORD_H

/* Only the monitor thread calls it. */
void flight_record_write(const char *diagnosis);

#endif
