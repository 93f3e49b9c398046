#include "inspector/runtime/hotspot/loaders/pin_advice.h"

const char *pin_advice_reason(enum suspicion suspicion)
{
    static const char *const reasons[] = {
        [SUSPICION_STOPPED] = "The server has stopped the application that they belong to.",
        [SUSPICION_SUPERSEDED] = "A newer loader defines the same classes.",
        [SUSPICION_ONE_OF_MANY] = "Each has only a few classes, as the loader of a script does."};
    return reasons[suspicion];
}

/* An entry matches if a step on the path has one of its keys in its label or its class. */
static const struct cure {
    const char *keys[3], *text;
} cures[] = {
    {{".contextClassLoader"},
     "A thread has one of them as its context class loader. End that thread when the application "
     "stops. If it belongs to a shared pool, restore its loader with setContextClassLoader()."},
    {{".inheritedAccessControlContext"},
     "A thread keeps the loaders of the code that created it. End that thread when the application "
     "stops, or create it before the application starts."},
    {{"java.sql.Driver"},
     "A JDBC driver is still registered. Call DriverManager.deregisterDriver() when the "
     "application stops, or move the driver's jar to the server's own libraries."},
    {{"java.util.logging.Level"},
     "The JDK keeps each subclass of java.util.logging.Level. Use a standard level, or move the "
     "class to the server's own libraries."},
    {{"java.util.logging.", "org.apache.juli."},
     "The logging system still has an object of the application. When the application stops, call "
     "Logger.removeHandler() for each handler that it has added, and reset its filters and "
     "formatters."},
    {{"java.lang.ApplicationShutdownHooks"},
     "A shutdown hook is still registered. Call Runtime.removeShutdownHook() when the application "
     "stops."},
    {{"com.sun.jmx.mbeanserver.NamedObject"},
     "An MBean is still registered. Call MBeanServer.unregisterMBean() when the application "
     "stops."},
    {{"sun.security.jca."},
     "A security provider is still installed. Call Security.removeProvider() when the application "
     "stops."},
    {{".classValueMap"},
     "A ClassValue keeps a value in a class that outlives the application. Call "
     "ClassValue.remove() when the application stops."},
};

static bool has_key(const struct managed_step *steps, uint32_t step, const char *key)
{
    for (; step; step = steps[step].parent)
        if (strstr(steps[step].label, key) ||
            (steps[step].holder && strstr(steps[step].holder, key)))
            return true;
    return false;
}

const char *pin_advice_cure(const struct managed_heap *heap, uint32_t step,
                            enum suspicion suspicion)
{
    for (const struct cure *cure = cures; cure < cures + ARRAY_SIZE(cures); cure++)
        for (size_t i = 0; i < ARRAY_SIZE(cure->keys) && cure->keys[i]; i++)
            if (has_key(heap->steps.items, step, cure->keys[i]))
                return cure->text;
    if (heap->steps.items[step].kind == MANAGED_THREAD_LOCAL)
        return "A ThreadLocal still has a value from one of them. Call ThreadLocal.remove() in a "
               "finally block when each task ends, since a pool's threads outlive the application.";
    if (suspicion == SUSPICION_ONE_OF_MANY)
        return "Remove what this path keeps once it is no longer needed, or reuse the classes "
               "instead of defining them again. -XX:MaxMetaspaceSize turns the growth into an "
               "OutOfMemoryError.";
    if (heap->steps.items[step].kind == MANAGED_THREAD)
        return "A thread still has their objects or runs their code. When the application stops, "
               "end its threads, shut down its executors and cancel its timers.";
    return "Remove the object at the end of this path when the application stops. One object is "
           "enough to keep its loader, with all classes and their static fields.";
}
