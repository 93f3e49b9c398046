// A web application for Tomcat. tests/servers/webapps.py changes its imports for Jetty.
// Each copy has 4 MiB in Cart.CATALOG once /pin has been asked for, which also registers a shutdown
// hook that pins its loader. /grow adds 256 KiB to Cart.CACHE. Other requests only make garbage.
// Each answer begins with the time at which this copy was loaded.
package com.shop;

import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

public class Cart extends HttpServlet {
    static final long LOADED = System.nanoTime();
    static final Map<Integer, byte[]> CACHE = new ConcurrentHashMap<>();
    static byte[][] CATALOG;

    static class Farewell extends Thread {}

    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        if (request.getRequestURI().endsWith("/grow")) CACHE.put(CACHE.size(), new byte[256 << 10]);
        if (request.getRequestURI().endsWith("/pin")) {
            CATALOG = new byte[64][64 << 10];
            Runtime.getRuntime().addShutdownHook(new Farewell());
        }
        String page = IntStream.range(0, 200).mapToObj(i -> "item " + i).collect(Collectors.joining(" "));
        response.getWriter().println(LOADED + " " + page);
    }
}
