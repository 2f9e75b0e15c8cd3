import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout } from "node:timers/promises";
import { createAdapter } from "@socket.io/redis-streams-adapter";
import Redis from "ioredis";
import { Server } from "socket.io";
import { io } from "socket.io-client";

async function startServer(port) {
    const http = createServer().listen(0, "127.0.0.1");
    await once(http, "listening");
    const adapter = createAdapter(new Redis({ host: "127.0.0.1", port }));
    const server = new Server(http, { adapter, connectionStateRecovery: {} });
    server.on("connection", (socket) => socket.join("room"));
    return { server, url: `http://127.0.0.1:${http.address().port}` };
}

async function main(port) {
    const [first, second] = await Promise.all([startServer(port), startServer(port)]);
    const client = io(second.url, { transports: ["websocket"], reconnection: false });
    const heard = [];
    client.on("news", (text) => heard.push(text));
    await once(client, "connect");

    // A message crosses from one server to a client of the other, once that one reads the stream.
    while (!heard.length) {
        first.server.to("room").emit("news", "hello");
        await setTimeout(50);
    }

    // What is sent while the client is away is replayed from the stream.
    const [socket] = second.server.of("/").sockets.values();
    client.io.engine.close();
    await once(socket, "disconnect");
    const redis = new Redis({ host: "127.0.0.1", port });
    while (!(await redis.keys("sio:session:*")).length) await setTimeout(10);
    first.server.to("room").emit("news", "missed");
    client.connect();
    while (!heard.includes("missed")) await setTimeout(10);
    assert.equal(client.recovered, true);
}

main(Number(process.argv[2])).then(() => {
    console.log("done");
    process.exit();
});
