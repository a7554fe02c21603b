import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Copies committed events to Postgres, with each wallet's latest balance: one transaction for each
 * poll, and one statement for each table. Reading a poll again changes nothing.
 */
final class Sink implements AutoCloseable {
  private static final String SCHEMA = """
      CREATE SCHEMA %1$s; SET search_path = %1$s;
      CREATE TABLE wallets (account_id text COLLATE "C", stream text COLLATE "C", revision bigint NOT NULL, balance numeric NOT NULL,
        PRIMARY KEY (account_id, stream)) WITH (fillfactor = 70);
      CREATE TABLE events (account_id text COLLATE "C", stream text COLLATE "C", revision bigint, body json NOT NULL,
        PRIMARY KEY (account_id, stream, revision));
      CREATE TABLE progress AS SELECT 0::bigint AS events""";
  private static final String ROWS = "SELECT * FROM unnest(?::text[], ?::text[], ?::bigint[], ?::text[]::%s[])";
  // The count is what the benchmark's clock waits for.
  private static final String EVENTS = "WITH added AS (INSERT INTO events " + ROWS.formatted("json")
      + " ON CONFLICT DO NOTHING RETURNING 1) UPDATE progress SET events = events + (SELECT count(*) FROM added)";
  private static final String WALLETS = "INSERT INTO wallets AS old " + ROWS.formatted("numeric")
      + " ON CONFLICT (account_id, stream) DO UPDATE SET revision = excluded.revision, balance = excluded.balance"
      + " WHERE old.revision < excluded.revision";

  /** Only what the sink needs of an event, so that the rest is skipped. */
  record Change(String accountId, String stream, long revision, Wire.Payload payload) {}

  private record Row(Change change, String value) {}

  private final Connection db;
  private final Thread thread;
  private volatile boolean closing;

  Sink(String brokers, String databaseUrl, String name) throws SQLException {
    var url = URI.create(databaseUrl);
    String[] login = url.getUserInfo().split(":", 2);
    db = DriverManager.getConnection("jdbc:postgresql://" + url.getHost() + ":" + url.getPort() + url.getPath() + "?" + url.getQuery(), login[0], login[1]);
    try (var statement = db.createStatement()) {
      statement.execute(SCHEMA.formatted(name));
    }
    db.setAutoCommit(false);
    thread = new Thread(() -> consume(brokers, name));
    thread.start();
  }

  private void consume(String brokers, String name) {
    Map<String, Object> config = Map.of("bootstrap.servers", brokers, "group.id", name + ".sink",
        "isolation.level", "read_committed", "auto.offset.reset", "earliest", "max.poll.records", 20_000);
    try (var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer())) {
      consumer.subscribe(List.of(name + ".events"));
      while (!closing) {
        var records = consumer.poll(Duration.ofMillis(100));
        if (!records.isEmpty()) {
          store(records);
        }
      }
    } catch (SQLException e) {
      throw new IllegalStateException(e);
    }
  }

  private void store(ConsumerRecords<String, byte[]> records) throws SQLException {
    var events = new ArrayList<Row>(records.count());
    var wallets = new HashMap<String, Row>();
    for (var record : records) {
      var change = Wire.decode(record.value(), Change.class);
      events.add(new Row(change, new String(record.value(), UTF_8)));
      wallets.put(record.key(), new Row(change, change.payload().balance()));
    }
    write(EVENTS, events);
    write(WALLETS, wallets.values());
    db.commit();
  }

  private void write(String sql, Collection<Row> rows) throws SQLException {
    try (var statement = db.prepareStatement(sql)) {
      statement.setObject(1, rows.stream().map(row -> row.change().accountId()).toArray(String[]::new));
      statement.setObject(2, rows.stream().map(row -> row.change().stream()).toArray(String[]::new));
      statement.setObject(3, rows.stream().mapToLong(row -> row.change().revision()).toArray());
      statement.setObject(4, rows.stream().map(Row::value).toArray(String[]::new));
      statement.execute();
    }
  }

  @Override
  public void close() throws InterruptedException, SQLException {
    closing = true;
    thread.join();
    db.close();
  }
}
