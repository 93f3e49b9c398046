/* The program in tests/record/tables-*.zst. Start the recorder in it, and then give it a line. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* So many that some are recent, and the others in a table. */
enum { BLOCKS = 300, MAPPINGS = 2 };
void *g_kept[BLOCKS + MAPPINGS];

int main(void)
{
    char line[16];
    if (write(1, "ready\n", 6) < 0 || read(0, line, sizeof line) < 0)
        return 1;
    for (volatile int i = 0; i < BLOCKS; i++)
        g_kept[i] = malloc(10);
    for (volatile int i = BLOCKS; i < BLOCKS + MAPPINGS; i++)
        g_kept[i] = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pause();
}
