// An echo server on loopback, with clients in the same process. It slices frames out of its input.
// "stall" adds a client that never reads, and answers with the capacity of the buffers that wait to
// be written to it. That is more than their data, because a read may fill only a part of a buffer.
// "load" starts clients that send and read without pause. Nothing is ever dropped.
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.PooledByteBufAllocator;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelOption;
import io.netty.channel.nio.NioEventLoopGroup;
import io.netty.channel.socket.nio.NioServerSocketChannel;
import java.io.BufferedReader;
import java.io.DataInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Set;

public class NettyServer {
    static final int FRAME = 4096, STALLED_BYTES = 64 << 20;
    static Channel server;
    static Socket stalled;
    static volatile long received;
    // It is null once the client has stalled, so that it holds none of the buffers.
    static volatile Set<ByteBuf> inputs = Collections.newSetFromMap(new IdentityHashMap<>());

    @io.netty.channel.ChannelHandler.Sharable
    static class Echo extends ChannelInboundHandlerAdapter {
        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            ByteBuf input = (ByteBuf) message;
            int length = input.readableBytes();
            if (inputs != null) inputs.add(input);
            while (input.isReadable())
                context.write(input.readRetainedSlice(Math.min(FRAME, input.readableBytes())));
            input.release();
            context.flush();
            received += length;
        }
    }

    static Socket connect() throws IOException {
        return new Socket(InetAddress.getLoopbackAddress(),
                          ((InetSocketAddress) server.localAddress()).getPort());
    }

    static void load() {
        try (Socket socket = connect()) {
            for (byte[] data = new byte[30000]; ; ) {
                socket.getOutputStream().write(data);
                new DataInputStream(socket.getInputStream()).readFully(data);
            }
        } catch (IOException exception) {
            exception.printStackTrace();
        }
    }

    static long stall() throws Exception {
        stalled = connect();
        stalled.getOutputStream().write(new byte[STALLED_BYTES]);
        while (received < STALLED_BYTES) Thread.sleep(10);
        long waiting = 0;
        for (ByteBuf input : inputs) waiting += input.refCnt() > 0 ? input.capacity() : 0;
        inputs = null;
        return waiting;
    }

    public static void main(String[] args) throws Exception {
        server = new ServerBootstrap().group(new NioEventLoopGroup(2))
            .channel(NioServerSocketChannel.class)
            .childOption(ChannelOption.ALLOCATOR, PooledByteBufAllocator.DEFAULT)
            .childHandler(new Echo()).bind(InetAddress.getLoopbackAddress(), 0).sync().channel();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = in.readLine()) != null; ) {
            for (int i = 0; i < 2 && line.equals("load"); i++) new Thread(NettyServer::load).start();
            System.out.println(line.equals("stall") ? stall() : 0);
        }
        System.exit(0);
    }
}
