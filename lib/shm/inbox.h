/* The carrier of messages within a node. All of these expect the mail lock. */
#ifndef TUTTI_SHM_INBOX_H
#define TUTTI_SHM_INBOX_H

#include "mail/mail.h"
#include "shm/seat.h"

void inbox_open(struct seat *seat);
void inbox_close(struct seat *seat);

void inbox_send(struct flight *flight);
void inbox_fetch(const struct parcel *parcel, struct flight *flight);
void inbox_cancel(struct flight *flight);
bool inbox_progress(void);

/* For bytes that two ranks have agreed on elsewhere. The receiver's flight gets a `token`, which
 * the sender's must have as its `peer_token`. */
void inbox_expect(struct flight *flight);
void inbox_supply(struct flight *flight);

#endif
