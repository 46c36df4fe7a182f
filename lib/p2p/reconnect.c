#include "p2p/reconnect.h"

#include "base/basics.h"

#include <ifaddrs.h>
#include <net/if.h>

enum { MAX_REFUSALS = 3 };

#define REFUSAL_TIME 0.5 /* a failure that comes sooner counts as a refusal */
#define PAUSE 0.02       /* between attempts */
#define OUTAGE_PAUSE 1.0

static int running_at_start;

static int count_running(void)
{
    struct ifaddrs *all = NULL;
    int count = 0;

    if (getifaddrs(&all) != 0)
        return running_at_start;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        count += each->ifa_addr &&
                 (each->ifa_addr->sa_family == AF_INET || each->ifa_addr->sa_family == AF_INET6) &&
                 (each->ifa_flags & IFF_RUNNING);
    freeifaddrs(all);
    return count;
}

void reconnect_start(void)
{
    running_at_start = count_running();
}

bool reconnect_should_retry(struct reconnect *reconnect, bool left_host)
{
    double time = now();
    bool outage = !left_host && count_running() < running_at_start;

    reconnect->refusals =
        outage || time > reconnect->attempt_time + REFUSAL_TIME ? 0 : reconnect->refusals + 1;
    reconnect->attempt_time = time + (outage ? OUTAGE_PAUSE : PAUSE);
    return reconnect->refusals < MAX_REFUSALS;
}
