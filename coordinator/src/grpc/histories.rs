use std::sync::Arc;

use fleetramp_model::history::MOST_NODES_IN_DETAIL;
use fleetramp_model::name::NodeName;
use fleetramp_proto::v1::history_service_server::HistoryService;
use fleetramp_proto::{Wire, v1};
use tokio::task::block_in_place;
use tonic::{Request, Status};

use super::runs::{Answer, Items, listed};
use crate::access::{Gate, Right};
use crate::service::{Coordinator, RequestError};

pub(crate) struct Histories {
    pub coordinator: Arc<Coordinator>,
    pub gate: Arc<Gate>,
}

#[tonic::async_trait]
impl HistoryService for Histories {
    type ListNodeHistoriesStream = Items<v1::NodeHistory>;

    async fn list_node_histories(
        &self,
        request: Request<v1::ListNodeHistoriesRequest>,
    ) -> Answer<Self::ListNodeHistoriesStream> {
        self.gate.admit(&request, Right::Look)?;
        let nodes: Vec<NodeName> = Wire::from_wire(request.into_inner().nodes)
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        if nodes.len() > MOST_NODES_IN_DETAIL {
            return Err(Status::invalid_argument(format!(
                "ask for at most {MOST_NODES_IN_DETAIL} nodes at once"
            )));
        }
        listed(block_in_place(|| self.coordinator.store.histories(&nodes)).map_err(RequestError::from)?)
    }
}
