// The page in Simplified Chinese. See words.js.

/**
 * The page's own texts.
 * @type {Record<string, string>}
 */
export const CHINESE = {
    "Connecting": "连接中",
    "Live": "实时",
    "Offline": "离线",
    "Refused": "被拒绝",
    "Loading data": "正在加载数据",
    "Not ready": "未就绪",
    "In trouble": "有故障",
    "Log in again": "重新登录",
    "The server refuses this page: its password or its settings have changed.":
        "服务器拒绝了本页面：密码或设置已更改。",
    "The server does not answer. The page keeps trying.": "服务器没有响应，页面会继续重试。",
    "These figures are from %s.": "以下是 %s 的数据。",
    "Primary": "主节点",
    "Replica": "副本",
    "%s on port %s": "%s，端口 %s",
    "%s key": "%s 个键",
    "%s keys": "%s 个键",
    "%s client": "%s 个客户端",
    "%s clients": "%s 个客户端",
    "policy %s": "淘汰策略 %s",
    "up %s": "已运行 %s",
    "version %s": "版本 %s",
    "%s critical": "%s 项严重",
    "%s warning": "%s 项警告",
    "%s warnings": "%s 项警告",
    "%s notice": "%s 项提示",
    "%s notices": "%s 项提示",
    "critical": "严重",
    "warning": "警告",
    "notice": "提示",
    "No findings": "未发现问题",
    "There are no keys yet. To connect:": "还没有任何键。连接方法：",
    "With redis-cli, or any client for Redis": "使用 redis-cli 或任意 Redis 客户端",
    "With Ebb's own tool": "使用 Ebb 自带的工具",
    "ms": "毫秒",
    "s": "秒",
    "min": "分钟",
    "h": "小时",
    "d": "天",
    "1 min": "1 分钟",
    "5 min": "5 分钟",
    "10 min": "10 分钟",
    "15 min": "15 分钟",
    "60 s": "60 秒",
    "60 min": "60 分钟",
    "60 h": "60 小时",
    "up to 1 min": "1 分钟以内",
    "1 h": "1 小时",
    "1 d": "1 天",
    "7 d": "7 天",
    "longer": "更久",
    "no TTL": "无 TTL",
    "Time shown": "显示的时间范围",
    "Time ahead": "预测的时间范围",
    "Large batches": "集中到期的键",
    "Memory": "内存",
    "Hit ratio": "命中率",
    "Commands": "命令",
    "Expiries": "过期",
    "Evictions": "淘汰",
    "Expiry lateness": "过期延迟",
    "limit": "上限",
    "backlog": "积压",
    "now": "现在",
    "%s ago": "%s前",
    "at %s": "%s",
    "a second · %s in %s": "每秒 · %2内共 %1",
    "%s of the %s limit": "占上限 %2 的 %1",
    "with no limit": "未设上限",
    "of reads · %s over %s": "的读取 · %2内为 %1",
    "mean · up to %s behind": "平均 · 最多落后 %s",
    "mean, past the deadline": "平均超出到期时间",
    "No key was read": "没有键被读取",
    "No key expired": "没有键过期",
    "Waiting for the first sample": "等待第一次采样",
    "Ahead": "预测",
    "Expiry forecast": "过期预测",
    "%s in one second, in %s": "%2后的一秒内有 %1到期",
    "and %s more": "另有 %s 批",
    "No key falls due within %s %s": "%s %s内没有键到期",
    "keys fall due within %s %s": "个键将在 %s %s内到期",
    "keys fall due %s to %s %s after %s": "个键在 %4 之后的 %1 至 %2 %3内到期",
    "Capacity curve": "容量曲线",
    "still warming up": "仍在预热",
    "hits at the present %s": "当前 %s 下的命中率",
    "hits with %s · %s now": "%s 下的命中率 · 当前为 %s",
    "capacity-curve is switched off.": "capacity-curve 已关闭。",
    "Set maxmemory to see what more or less of it would do to the hit ratio.":
        "设置 maxmemory 后，可查看增减内存对命中率的影响。",
    "The curve appears once keys are read.": "有键被读取后即显示曲线。",
    "Audit": "审计",
    "Findings": "发现的问题",
    "%s, %s ago; it took %s": "%s，%s前；耗时 %s",
    "Waiting for the first audit.": "等待第一次审计。",
    "http-audit-interval is 0. Run EBB AUDIT to fill this in.":
        "http-audit-interval 为 0。请运行 EBB AUDIT 以生成数据。",
    "Nothing to fix: the limit, the policy and the TTLs look sound.":
        "无需处理：内存上限、淘汰策略和 TTL 都正常。",
    "The critical findings are at the top of the page.": "严重问题显示在页面顶部。",
    "There is no room for %s more. Mend these first.": "另有 %s 项未显示，请先处理以上问题。",
    "Keys such as": "例如",
    "Copy": "复制",
    "Copied": "已复制",
    "Only reads": "只读取",
    "Only counts; add --yes to change the keys": "只统计；加上 --yes 才会修改键",
    "Changes a setting at once, for all databases": "立即修改设置，对所有数据库生效",
    "Changes data at once": "立即修改数据",
    "Stops the script, and changes no data": "终止脚本，不修改数据",
    "To keep the setting, add this to the configuration file": "如需保留该设置，请将此行加入配置文件",
    "Prefixes": "前缀",
    "Prefix": "前缀",
    "Key": "键",
    "Keys": "键数",
    "Size": "大小",
    "Share": "占比",
    "Share of the data": "数据占比",
    "No TTL": "无 TTL",
    "Time left": "剩余时间",
    "All keys": "全部键",
    "no common prefix": "无共同前缀",
    "There are no keys.": "没有键。",
    "With so many prefixes, some keys count under a shorter one.": "前缀过多，部分键计入了更短的前缀。",
    "To look inside a prefix, run ebb audit with --prefix.":
        "如需查看某个前缀的内部，请运行带 --prefix 的 ebb audit。",
    "Largest keys": "最大的键",
    "Elements": "元素数",
    "Type": "类型",
    "DB": "库",
    "none": "无",
    "Evicted, by prefix": "各前缀被淘汰的键",
    "No key has been evicted.": "没有键被淘汰。",
    "TTLs wiped by a plain SET": "被普通 SET 清除的 TTL",
    "Wipes": "清除次数",
    "No SET has wiped a TTL.": "没有 SET 清除过 TTL。",
    "Rules": "规则",
    "Terms": "条款",
    "Counters": "计数",
    "every key": "所有键",
    "There are none. EBB RULE SET adds one.": "还没有规则。可用 EBB RULE SET 添加。",
    "EBB RULE LIST shows all %s.": "EBB RULE LIST 可显示全部 %s 条。",
    "What each rule has done": "各规则的生效情况",
    "default TTLs given": "补默认 TTL",
    "TTLs jittered": "加抖动",
    "TTLs cut": "缩短 TTL",
    "keys pinned": "固定的键",
    "sliding TTLs renewed": "滑动续期",
    "rebuilds let through": "放行的重建",
    "reads that waited": "等待过的读取",
    "rebuilds timed out": "重建超时",
    "early refreshes": "提前刷新",
    "fields and members expired": "已过期的字段和成员",
    "stream entries added": "写入流的条目",
    "values left out": "省略的值",
    "entries dropped": "丢弃的条目",
    "Usage and quotas": "用量与配额",
    "Quota": "配额",
    "Reserve": "预留",
    "Hits": "命中",
    "Misses": "未命中",
    "Expired": "已过期",
    "Evicted": "已淘汰",
    "Refused writes": "被拒绝的写入",
    "counting": "统计中",
    "%s of %s": "%s，上限 %s",
    "Expiry streams": "过期流",
    "waiting for a worker": "条等待处理",
    "size": "大小",
    "Stampede protection": "缓存击穿防护",
    "being rebuilt now": "个键正在重建",
    "Sliding TTLs": "滑动 TTL",
    "renewed so far": "次续期",
    "TTLs on fields and members": "字段和成员的 TTL",
    "expired so far": "个已过期",
    "Compression": "压缩",
    "saved": "已节省",
    "values": "值的个数",
    "before": "压缩前",
    "after": "压缩后",
    "What compression would save": "压缩可节省的内存",
    "Saving": "可节省",
    "No prefix would gain much.": "没有明显的收益。",
    "Cluster nodes": "集群节点",
    "Address": "地址",
    "Id": "ID",
    "Role": "角色",
    "Slots": "槽数",
    "State": "状态",
    "Hot keys": "热点键",
    "in the last minute, from a sample": "最近一分钟，基于采样",
    "Most read keys": "读取最多的键",
    "Most written keys": "写入最多的键",
    "Most read prefixes": "读取最多的前缀",
    "Most written prefixes": "写入最多的前缀",
    "A second": "每秒",
    "None stands out.": "没有明显的热点。",
    "None in the last minute.": "最近一分钟内没有。",
    "Read-only; values are never shown.": "只读页面，不显示任何值。",
    "Metrics": "指标",
    "Audit as JSON": "审计结果（JSON）",
    "Health": "存活检查",
    "Readiness": "就绪检查",
};

/**
 * What stands for a %s in a finding, or in a cell of the server's tables.
 * @type {Record<string, string>}
 */
export const CHINESE_PHRASES = {
    "under \"%s\"": "“%s”下",
    "with no common prefix": "无共同前缀",
    "%s key": "%s 个键",
    "%s keys": "%s 个键",
    "%s time": "%s 次",
    "%s times": "%s 次",
    "%s second": "%s 秒",
    "%s seconds": "%s 秒",
    "%s min %s s": "%s 分 %s 秒",
    "%s h %s min": "%s 小时 %s 分",
    "%s d %s h": "%s 天 %s 小时",
    "%s min": "%s 分钟",
    "%s s": "%s 秒",
    "%s h": "%s 小时",
    "%s d": "%s 天",
    "it cannot write its cluster-config-file": "无法写入 cluster-config-file",
    "some slots have no working primary": "部分槽没有可用的主节点",
    "it cannot reach most of the primaries, or has only just reached them": "无法连接多数主节点，或刚刚才连上",
    "primary": "主节点",
    "replica": "副本",
    "replica of %s": "%s 的副本",
    "this node": "本节点",
    "failed": "已故障",
    "not answering": "无响应",
    "joining": "加入中",
    "online": "在线",
};

/**
 * The sentences of findings, as the server words them.
 * @type {Record<string, string>}
 */
export const CHINESE_SENTENCES = {
    "There is no maxmemory. The server uses %s, and nothing stops it from growing until the kernel kills it.":
        "未设置 maxmemory。服务器已使用 %s，并可能一直增长，直到被内核杀死。",
    ["maxmemory is %s, or %s of the %s that the container or machine has. The kernel may kill the server " +
        "before it reaches its own limit."]:
        "maxmemory 为 %1，占容器或机器内存 %3 的 %2。服务器可能在达到自身上限之前就被内核杀死。",
    "A safe limit would not hold the present data: give the container more memory.":
        "安全的上限容纳不下现有数据：请给容器更多内存。",
    "Memory is at %s of maxmemory under noeviction: at 100%, writes are refused.":
        "淘汰策略为 noeviction，内存已达 maxmemory 的 %s；用满后写入会被拒绝。",
    "If this is a cache, choose a maxmemory-policy that evicts, such as allkeys-adaptive or allkeys-lru.":
        "如果这是缓存，请选用会淘汰键的 maxmemory-policy，例如 allkeys-adaptive 或 allkeys-lru。",
    ["The policy %s evicts only keys with a TTL, and they hold %s of the data (%s). Once they are gone, writes " +
        "are refused."]:
        "策略 %s 只淘汰带 TTL 的键，而它们只占数据的 %s（%s）。淘汰完之后，写入会被拒绝。",
    "Give cached keys a TTL. Only if every key may be lost, choose an allkeys policy.":
        "请给缓存键设置 TTL。只有在任何键都可以丢失时，才应选用 allkeys 策略。",
    "Keys are evicted steadily: %s in the last %s.": "键在持续被淘汰：最近 %2 内淘汰了 %1 个。",
    "Eviction has taken %s since the statistics were last reset.": "自上次重置统计以来，已淘汰 %s。",
    "There is no capacity curve to show that more memory would help.": "还没有容量曲线，无法判断增加内存是否有用。",
    "The capacity curve is still warming up, so it cannot recommend a limit yet.":
        "容量曲线仍在预热，暂时无法推荐上限。",
    "With %s, the hit ratio would rise from %s% to about %s%.":
        "内存为 %s 时，命中率将从 %s% 升至约 %s%。",
    "More memory would raise the hit ratio, but the container or machine has too little.":
        "增加内存可以提高命中率，但容器或机器的内存不足。",
    "More memory would not raise the hit ratio: what is evicted is seldom read again.":
        "增加内存不会提高命中率：被淘汰的键很少再被读取。",
    "The hit ratio has fallen from %s to %s in the last %s.": "最近 %3 内，命中率从 %1 降到了 %2。",
    ["Nothing was evicted, so more memory would not help: look for keys that expired together, for TTLs that " +
        "are too short, and for a client that asks for new names."]:
        "没有键被淘汰，增加内存没有帮助：请检查是否有键集中过期、TTL 过短，或有客户端在请求新的键名。",
    ["KEYS was called %s since the statistics were last reset. List keys with SCAN, and delete by pattern with " +
        "ebb sweep."]:
        "自上次重置统计以来，KEYS 被调用了 %s。请用 SCAN 列出键，用 ebb sweep 按模式删除。",
    "One key took %s of the reads in the last minute, about %s.":
        "最近一分钟内，一个键占了 %s 的读取，约 %s 次。",
    "One key took %s of the writes in the last minute, about %s.":
        "最近一分钟内，一个键占了 %s 的写入，约 %s 次。",
    "More servers would not share that load: cache the key in the application, or split it.":
        "增加服务器无法分担这部分负载：请在应用内缓存该键，或将其拆分。",
    "No TTL on %s of %s under \"%s\" (%s).": "“%3”下的 %2中，有 %1 个没有 TTL（%4）。",
    "No TTL on %s of %s with no common prefix (%s).": "无共同前缀的 %2中，有 %1 个没有 TTL（%3）。",
    "They are older than their rule, which gives each one on its next write.":
        "它们写入时还没有这条规则；下次写入时，规则会补上 TTL。",
    "The others have one, so it was probably forgotten.": "其余的键都有 TTL，这些很可能是遗漏了。",
    "If they are meant to stay, do nothing. Only if they are a cache, give them a TTL.":
        "如果这些键需要长期保留，则无需处理。只有它们是缓存时，才应设置 TTL。",
    "They are of several kinds, and no one line is safe for all of them.":
        "这些键分属多类，没有哪一条命令对它们都安全。",
    "The advised line also covers the longer prefixes that have the same trouble.":
        "建议的命令同时覆盖有相同问题的更长前缀。",
    "A rule for this prefix would also reach other keys that have no TTL, so none is advised.":
        "该前缀的规则还会影响其他没有 TTL 的键，因此不建议添加。",
    "Only %s of %s under \"%s\" have a TTL.": "“%3”下的 %2中，只有 %1 个带 TTL。",
    "Eviction has taken %s more that had one.": "另有 %s 个带 TTL 的键已被淘汰。",
    ["If this is data that must stay, a TTL given by mistake makes it expire, and lets a volatile policy evict " +
        "it. A pin stops the eviction, but not the expiry."]:
        "如果这是必须保留的数据，误设的 TTL 会让它过期，也会让 volatile 策略淘汰它。pin 能阻止淘汰，但不能阻止过期。",
    "No pin is advised, as it would hold other keys too, or leave too little to evict.":
        "不建议使用 pin：它会连带固定其他键，或使可淘汰的键过少。",
    "Eviction has taken %s under \"%s\", %s with a TTL. If this is data that cannot be fetched again, pin it.":
        "“%2”下已有 %1被淘汰，其中 %3 带 TTL。如果这些数据无法重新获取，请用 pin 固定。",
    "A plain SET wiped the TTL of a key under \"%s\" %s.":
        "普通的 SET 清除了“%s”下的键的 TTL，共 %s。",
    "A plain SET wiped the TTL of a key with no common prefix %s.":
        "普通的 SET 清除了无共同前缀的键的 TTL，共 %s。",
    "Few keys there have a TTL, so giving one may have been the mistake.":
        "这里很少有键带 TTL，所以当初设置 TTL 可能才是失误。",
    "Write with KEEPTTL or EX.": "写入时请带上 KEEPTTL 或 EX。",
    ["A batch of %s under \"%s\" falls due within %s, in %s (%s). Whatever fills them again will get all that " +
        "load at once."]:
        "“%2”下的 %1将在 %4 后（%5）的 %3内集中到期，回源的负载会同时涌来。",
    ["A batch of %s with no common prefix falls due within %s, in %s (%s). Whatever fills them again will get " +
        "all that load at once."]:
        "无共同前缀的 %1将在 %3 后（%4）的 %2内集中到期，回源的负载会同时涌来。",
    "Their rule's jitter came later, is too small, or does not apply to an absolute deadline.":
        "规则中的 jitter 是后来才加的、太小，或不适用于绝对到期时间。",
    "Writes are being refused for lack of memory (OOM). The server uses %s, and maxmemory is %s.":
        "内存不足，写入正被拒绝（OOM）。服务器已使用 %s，maxmemory 为 %s。",
    "The policy noeviction lets no key go.": "noeviction 策略不会淘汰任何键。",
    "The policy evicts only keys that have a TTL and no pin.": "当前策略只淘汰带 TTL 且未被固定的键。",
    "What is left is pinned, or a write is too large for the limit or for its quota.":
        "剩下的键都已被固定，或某次写入超出了上限或配额。",
    "Raise the limit, delete keys, or let more of them be evicted.": "请提高上限、删除键，或允许淘汰更多的键。",
    "Writes are being refused (MISCONF), because the last snapshot failed: %s. Mend that, and then save again.":
        "上一次快照失败，写入正被拒绝（MISCONF）：%s。请排除故障后重新保存。",
    "Writes are being refused (MISCONF), because the append-only file cannot be written: %s. The server keeps trying.":
        "AOF 文件无法写入，写入正被拒绝（MISCONF）：%s。服务器会继续重试。",
    "A script is blocking the server: other clients get the BUSY error.":
        "有脚本阻塞了服务器：其他客户端会收到 BUSY 错误。",
    "It has written, so it cannot be killed. Wait for it, or give SHUTDOWN NOSAVE, which loses what is not on disk.":
        "脚本已执行写入，无法终止。请等待它结束，或执行 SHUTDOWN NOSAVE（未落盘的数据会丢失）。",
    "Clients sent commands that Ebb does not support: %s. Each got an error.":
        "客户端发送了 Ebb 不支持的命令：%s。它们都收到了错误。",
    "Clients sent commands that Ebb does not know: %s. Each got an error.":
        "客户端发送了 Ebb 不认识的命令：%s。它们都收到了错误。",
    "Replication from %s has stopped, so the data here is out of date. Mend the cause, and give REPLICAOF again.":
        "来自 %s 的复制已停止，本机数据已过时。请排除原因后再次执行 REPLICAOF。",
    "A full sync from %s is under way. Until it ends, this replica gets no changes.":
        "正在从 %s 全量同步。同步结束前，本副本收不到任何更改。",
    "The link to the primary, %s, is down. This replica gets no changes, and keeps trying.":
        "与主节点 %s 的连接已断开。本副本收不到任何更改，正在重试。",
    "This is a replica: audit its primary for a line that changes the keys.":
        "本机是副本：如需修改键的命令，请审计它的主节点。",
    "The server is not full, so look for a prefix that is at its quota.":
        "服务器内存未满，请检查是否有前缀达到了配额。",
    "A stream has %s entries, which are %s of the data (%s).":
        "一个流有 %s 个条目，占全部数据的 %s（%s）。",
    ["Entries stay after they are acknowledged. Check that its readers keep up, and trim it with XTRIM or " +
        "with the MAXLEN of XADD."]:
        "条目在确认之后仍会保留。请检查消费者是否跟得上，并用 XTRIM 或 XADD 的 MAXLEN 修剪。",
    "Many clients missed one key under \"%s\" at once, %s. Each of them probably rebuilt it.":
        "多个客户端同时未命中“%s”下的同一个键，共 %s。它们很可能各自重建了一遍。",
    ["With single-flight, one rebuilds it while the others wait. Use that only where a miss is followed " +
        "by a write."]:
        "使用 single-flight 后，只有一个客户端重建，其余的等待。仅适用于未命中后会写入的键。",
    ["Writes under %s get OOM errors: they would pass its quota, and it has no key that may be evicted. " +
        "Raise the quota, or give the rule a policy."]:
        "%s 下的写入收到 OOM 错误：写入会超出配额，且没有可淘汰的键。请提高配额，或为规则设置 policy。",
    ["Entries of expiry streams were dropped before a worker had acknowledged them: %s so far. Start the " +
        "workers, or raise expiry-stream-max-bytes from %s."]:
        "过期流中已有 %s 个条目未经确认就被丢弃。请启动消费者，或调高 expiry-stream-max-bytes（现为 %s）。",
    ["Expiry streams hold %s, most of it in %s. At %s their oldest entries will be dropped. Check that " +
        "workers read and acknowledge them."]:
        "过期流已占用 %s，大部分在 %s 中。达到 %s 时会丢弃最早的条目。请检查消费者是否在读取并确认。",
    "An entry of the expiry stream %s has waited for %s to be acknowledged by every group.":
        "过期流 %s 中有条目已等待 %s，仍未被所有消费组确认。",
    "The expiry stream %s has no consumer group, and its oldest entry has waited for %s.":
        "过期流 %s 没有消费组，最早的条目已等待 %s。",
    ["The rule for this prefix covers its own stream, %s. The stream is left out of the rule: it gets no " +
        "TTL, is never evicted and reports nothing about itself."]:
        "该前缀的规则覆盖了它自己的流 %s。规则对这个流不生效：不设 TTL，不被淘汰，也不记录它自身的事件。",
    ["A rule names %s as its stream, but that key is of another type. Entries go to the same name with %s " +
        "after it, until the key is renamed or deleted."]:
        "规则指定 %s 为它的流，但该键是其他类型。在重命名或删除该键之前，条目会写入加上后缀 %s 的同名流。",
    ["The stream %s holds entries from a time when the rule's own stream could not be written. Have a " +
        "worker read them."]:
        "流 %s 保存着规则自己的流无法写入期间的条目。请安排消费者读取。",
    "This node refuses commands (CLUSTERDOWN), as %s.": "本节点正在拒绝命令（CLUSTERDOWN）：%s。",
    "Nodes of the cluster have failed: %s. Start them again, or remove them with CLUSTER FORGET.":
        "集群中有 %s 个节点故障。请重新启动它们，或用 CLUSTER FORGET 移除。",
    "Another finding advises a rule for this prefix. Settle that one, and audit again.":
        "另一项问题已为该前缀建议了规则。请先处理它，再重新审计。",
    "The cause: %s.": "原因：%s。",
    "Writes are being refused (NOREPLICAS): min-replicas-to-write is %s, and fewer replicas are in step.":
        "写入正被拒绝（NOREPLICAS）：min-replicas-to-write 为 %s，而保持同步的副本不足此数。",
};
