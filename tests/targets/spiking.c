/* Each line of input is a number of MiB and one of milliseconds. It holds that much for that long.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *volatile g_report;

int main(void)
{
    puts("ready");
    for (unsigned size, time; fflush(stdout) == 0 && scanf("%u %u", &size, &time) == 2;
         puts("over")) {
        g_report = memset(malloc((size_t)size << 20), 1, (size_t)size << 20);
        usleep(time * 1000);
        free(g_report);
    }
    return 0;
}
