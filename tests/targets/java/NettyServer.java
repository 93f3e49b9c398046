// An echo server on loopback, with clients in the same process. It slices frames out of its input.
// "stall" adds a client that never reads, and answers with the bytes that wait to be written to it.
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

public class NettyServer {
    static final int FRAME = 4096;
    static Channel server;
    static Socket stalled;
    static volatile long waiting;

    @io.netty.channel.ChannelHandler.Sharable
    static class Echo extends ChannelInboundHandlerAdapter {
        @Override
        public void channelRead(ChannelHandlerContext context, Object message) {
            ByteBuf input = (ByteBuf) message;
            while (input.isReadable())
                context.write(input.readRetainedSlice(Math.min(FRAME, input.readableBytes())));
            input.release();
            context.flush();
            waiting = context.channel().unsafe().outboundBuffer().totalPendingWriteBytes();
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

    public static void main(String[] args) throws Exception {
        server = new ServerBootstrap().group(new NioEventLoopGroup(2))
            .channel(NioServerSocketChannel.class)
            .childOption(ChannelOption.ALLOCATOR, PooledByteBufAllocator.DEFAULT)
            .childHandler(new Echo()).bind(InetAddress.getLoopbackAddress(), 0).sync().channel();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = in.readLine()) != null; System.out.println(waiting)) {
            for (int i = 0; i < 2 && line.equals("load"); i++) new Thread(NettyServer::load).start();
            if (!line.equals("stall")) continue;
            stalled = connect();
            stalled.getOutputStream().write(new byte[64 << 20]);
            Thread.sleep(500);
        }
        System.exit(0);
    }
}
