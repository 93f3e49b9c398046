/* The native methods of Waiting.java and Neighbours.java. */
#include <jni.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_Waiting_block(JNIEnv *environment, jclass class)
{
    (void)environment, (void)class;
    while (pause())
        continue;
}

JNIEXPORT void JNICALL Java_Waiting_callBack(JNIEnv *environment, jclass class)
{
    jmethodID method = (*environment)->GetStaticMethodID(environment, class, "calledBack", "()V");
    (*environment)->CallStaticVoidMethod(environment, class, method);
    __asm__ volatile("");
}

JNIEXPORT void JNICALL Java_Waiting_fault(JNIEnv *environment, jclass class)
{
    (void)environment, (void)class;
    static int *volatile nowhere = (int *)8;
    *nowhere = 0;
}

/* Maps 10 MiB, and keeps the start and the size side by side, as the JVM does with its own. */
JNIEXPORT void JNICALL Java_Neighbours_map(JNIEnv *environment, jclass class)
{
    static struct pool {
        struct pool *next;
        void *start;
        size_t size;
    } *volatile pools;
    (void)environment, (void)class;
    size_t size = 10 << 20;
    struct pool *pool = malloc(sizeof *pool);
    *pool = (struct pool){
        pools,
        memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1,
               size),
        size};
    pools = pool;
}
