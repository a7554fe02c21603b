package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An AccessError is an ACL that the deployment's Kafka user lacks.
type AccessError struct {
	Operation      kmsg.ACLOperation
	Resource, Name string
}

func (e *AccessError) Error() string {
	return fmt.Sprintf("the Kafka user needs an ACL that allows %s on %s %s", e.Operation, e.Resource, e.Name)
}

// lacks goes by the operations that a broker says are allowed. One that does not say is believed later.
func lacks(allowed int32, operation kmsg.ACLOperation) bool {
	return allowed > 0 && !slices.Contains(kadm.DecodeACLOperations(allowed), operation)
}

// describe returns the metadata of the topics, with what the user may do to each.
func (s Set) describe(ctx context.Context, client *kgo.Client) (*kmsg.MetadataResponse, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.IncludeTopicAuthorizedOperations = true
	for _, t := range s.list() {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &t.name})
	}
	response, err := request.RequestWith(ctx, client)
	if err != nil {
		return nil, fmt.Errorf("cannot use Kafka: %w", err)
	}
	for _, t := range s.list() {
		if found(response, t.name).ErrorCode == kerr.TopicAuthorizationFailed.Code {
			return nil, &AccessError{t.needs[0], "topic", t.name}
		}
	}
	return response, nil
}

func found(cluster *kmsg.MetadataResponse, name string) kmsg.MetadataResponseTopic {
	for _, t := range cluster.Topics {
		if t.Topic != nil && *t.Topic == name {
			return t
		}
	}
	return kmsg.MetadataResponseTopic{ErrorCode: kerr.UnknownTopicOrPartition.Code}
}

// CheckAccess returns an *AccessError if a processor with this name could not do its work. Without it,
// the processor would start and then only log that it cannot.
func (s Set) CheckAccess(ctx context.Context, client *kgo.Client, name string) error {
	cluster, err := s.describe(ctx, client)
	if err != nil {
		return err
	}
	for _, t := range s.list() {
		for _, operation := range t.needs {
			if lacks(found(cluster, t.name).AuthorizedOperations, operation) {
				return &AccessError{operation, "topic", t.name}
			}
		}
	}

	// Any other failure here is a passing one, such as a coordinator that is still loading.
	groups, err := (&kmsg.DescribeGroupsRequest{Groups: []string{name}, IncludeAuthorizedOperations: true}).RequestWith(ctx, client)
	if errors.Is(err, kerr.GroupAuthorizationFailed) || err == nil && slices.ContainsFunc(groups.Groups, func(g kmsg.DescribeGroupsResponseGroup) bool {
		return g.ErrorCode == kerr.GroupAuthorizationFailed.Code || lacks(g.AuthorizedOperations, kmsg.ACLOperationRead)
	}) {
		return &AccessError{kmsg.ACLOperationRead, "group", name}
	}
	if found := kadm.NewClient(client).FindTxnCoordinators(ctx, name); errors.Is(found.Error(), kerr.TransactionalIDAuthorizationFailed) {
		return &AccessError{kmsg.ACLOperationWrite, "transactional id", name}
	}
	return nil
}
