/* Its only thread is blocked in a write that a stop would cut short. */
#include <stdio.h>
#include <unistd.h>

static char buffer[1 << 20];

int main(void)
{
    int fds[2];
    pipe(fds);
    dprintf(STDOUT_FILENO, "ready\n");
    write(fds[1], buffer, sizeof buffer);
}
