/* Its main thread exits after one line of input, and another thread lives on. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *wait_forever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, wait_forever, NULL);
    puts("ready");
    fflush(stdout);
    getchar();
    puts("leaving");
    fflush(stdout);
    pthread_exit(NULL);
}
