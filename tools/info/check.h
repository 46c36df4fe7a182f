/* The entry point of tutti-info --check. */
#ifndef TUTTI_INFO_CHECK_H
#define TUTTI_INFO_CHECK_H

/* tutti-info --check: an MPI job that tests the site where it runs. It returns only if Tutti
 * works there. */
void check_site(void);

#endif
